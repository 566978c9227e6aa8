// Fuzzes a worker, the staging and the GPU kernels' code, run on the host. The input is a JPEG file.
//
// A batch holds it four ways: indexed, not indexed, with forged seek points, and damaged after indexing.
// Besides staying in bounds, the kernels give the first two the CPU's pixels.
#include <algorithm>
#include <thread>

#include "decode/engine/worker.hpp"
#include "decode/plan/augment_steps.hpp"
#include "decode/plan/geometry_steps.hpp"
#include "fuzz/fuzz.hpp"

namespace recio {
namespace {

using Buffer = std::vector<uint8_t>;

enum Row { kIndexed, kWalked, kForged, kDamaged, kRows };
constexpr int kMostPixels = 1 << 16;  // to keep runs short

struct NoInterpreter final : Interpreter {
    PixelArray decode(Bytes) override { throw InterpreterError(""); }
    PixelArray call(size_t, size_t, const PixelArray&, uint64_t) override { throw InterpreterError(""); }
};

// One worker, which lasts.
class Engine {
public:
    ~Engine() { queue_.stop(), thread_.join(); }

    void run(const std::shared_ptr<Job>& job) {
        queue_.submit(job, false);
        while (!queue_.wait(*job, 1)) continue;
    }

private:
    Queue queue_{1};
    NoInterpreter interpreter_;
    std::thread thread_{[this] { Worker(*available_simd_ops()[0], interpreter_).serve(queue_); }};
};

View random_view(Dice& dice, Color color) {
    const int height = 1 + dice.below(20), width = 1 + dice.below(20);
    const Filter filter = Filter(dice.below(6));
    const uint8_t green = color == kRgb ? 2 : 1;  // of the fill
    const uint8_t blue = color == kRgb ? 3 : 1;
    auto some = [&](int count) { return int(dice.below(count)); };
    auto style = [&] { return WarpStyle{Filter(some(3)), {1, green, blue}}; };
    const Padding padding{some(4), some(4), some(4), some(4), PadMode(some(4)), {1, green, blue, 0}};
    const Step geometry[] = {
        make_step(RandomResizedCropStep{height, width, filter, {0.01, 1}, {0.5, 2}}),
        make_step(RandomCropStep{height, width, true, padding}),
    };
    const Step more[] = {
        make_step(FlipStep{some(2) == 1, 1}),
        make_step(ColorJitterStep{{0.5, 2}, {0.5, 2}, {0.5, 2}, {-0.5, 0.5}}),
        make_step(BlurStep{{0.1, 2}, some(3), some(3)}),
        make_step(AffineStep{style(), std::nullopt, {-180, 180}, false, 0.5, 0.5, {0.2, 3}, {-40, 40}, {-40, 40}}),
        make_step(OperationStep{style(), Operation(some(16)), {1.0}}),
    };
    View view{{geometry[dice.below(2)]},
              {color == kRgb ? 3 : 1, height, width, kUint8, dice.below(2) == 0, false, {}, {}}};
    for (int count = dice.below(3); count--;) view.steps.push_back(more[dice.below(std::size(more))]);
    return view;
}

struct Records {
    Buffer record, entry, forged_entry, damaged_record;

    Records(Bytes image, Dice& dice) : record(kPartHeaderSize + kImageHeaderSize) {
        static Walker walker(*available_simd_ops()[0]);
        const uint32_t header[2] = {kMagic, uint32_t(kImageHeaderSize + image.size)};
        std::memcpy(record.data(), header, sizeof header);
        record.insert(record.end(), image.data, image.data + image.size);
        append_seek_entry(walker, {record.data() + kPartHeaderSize, header[1]}, entry);
        forged_entry = entry, damaged_record = record;
        if (!has_points()) return;
        SeekEntry* forged = reinterpret_cast<SeekEntry*>(forged_entry.data());
        for (int count = 1 + dice.below(6); count--;) {
            dice.forge(reinterpret_cast<SeekPoint*>(forged + 1), (entry.size() - sizeof *forged) / sizeof(SeekPoint));
            damaged_record[record.size() - 1 - dice.below(header[1] - forged->scan_offset)] =
                dice.below(4) ? dice.bits() : 0xFF;
        }
        forged->entry_crc = crc32c(forged_entry.data() + 4, forged_entry.size() - 4);
    }

    bool has_points() const { return entry.size() > sizeof(SeekEntry); }
};

// `cached` has the kernels read the records themselves, as they do from the GPU's cache.
std::shared_ptr<Job> make_job(const std::shared_ptr<const DecodeSpec>& spec, const Records& records, uint64_t key,
                              bool cached) {
    const auto job = std::make_shared<Job>();
    job->spec = spec, job->key = key, job->ids.resize(kRows), job->labels.resize(kRows);
    for (int row = 0; row < kRows; ++row) {
        const Buffer& record = row == kDamaged ? records.damaged_record : records.record;
        const Buffer& entry = row == kForged ? records.forged_entry : records.entry;
        job->locations.push_back({reinterpret_cast<int64_t>(record.data()), reinterpret_cast<int64_t>(entry.data()),
                                  uint32_t(record.size()), row == kWalked ? 0 : uint32_t(entry.size()), kInMemory,
                                  kInMemory});
        job->slots.push_back(row);
        if (cached) job->cached.push_back(job->locations.back().offset);
    }
    return job;
}

// Every buffer has just the size that is in use, so that the sanitizer sees its end.
Buffer run_kernels(Engine& engine, const std::shared_ptr<Job>& job, Dice& dice, size_t out_size) {
    const std::vector<Format> formats = job->spec->formats();
    const int samples = kRows * int(formats.size());
    Buffer host(UploadBuffer::least_capacity(kRows, formats) + dice.below(1 << 17));
    const size_t least = UploadBuffer::least_scratch(samples);
    job->staging =
        std::make_unique<UploadBuffer>(host.data(), host.size(), kRows, formats, least + dice.below(1 << 18));
    engine.run(job);
    REQUIRE(job->staging->used() <= host.size());

    Buffer device(host.begin(), host.begin() + job->staging->used());
    size_t workspace = 0;
    for (const Sample* sample = samples_of(device.data(), samples);
         sample < samples_of(device.data(), samples) + samples; ++sample)
        workspace = std::max<size_t>(workspace, sample->workspace + sample->workspace_size);
    Buffer scratch(least + workspace, uint8_t(dice.bits())), out(out_size);
    for (const Launch& launch : job->staging->launches(device.data(), scratch.data(), out.data(), {}))
        run_on_host(launch);
    REQUIRE(!failed_flags(device.data())[kIndexed] && !failed_flags(device.data())[kWalked]);
    return out;
}

void fuzz(Bytes image) {
    static Engine engine;
    JpegHeader header;
    if (!parse_header(image, header) || header.frame.width * header.frame.height > kMostPixels) return;
    Dice dice(image);
    const Records records(image, dice);
    if (!records.has_points()) return;

    const auto spec = std::make_shared<DecodeSpec>(
        DecodeSpec{{}, 0, Color(dice.below(3)), true, 1, -1, false, available_simd_ops()[0]});
    for (int count = dice.below(4) ? 1 : 2; count--;) spec->views.push_back(random_view(dice, spec->color));
    const std::vector<Format> formats = spec->formats();
    const uint64_t key = dice.bits();

    Buffer expected(view_offset(formats, formats.size(), kRows));
    const auto on_cpu = make_job(spec, records, key, false);
    for (size_t view = 0; view < formats.size(); ++view)
        on_cpu->images.push_back(&expected[view_offset(formats, view, kRows)]);
    engine.run(on_cpu);
    const Buffer actual = run_kernels(engine, make_job(spec, records, key, dice.below(2)), dice, expected.size());

    for (const RowFault& fault : on_cpu->faults)
        if (fault.row <= kWalked) return REQUIRE(fault.fault.kind == Fault::transform);
    for (size_t view = 0; view < formats.size(); ++view) {
        const size_t at = view_offset(formats, view, kRows);
        REQUIRE(!std::memcmp(&actual[at], &expected[at], kForged * image_bytes(formats[view])));
    }
}

}  // namespace
}  // namespace recio

int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
    recio::fuzz({data, size});
    return 0;
}
