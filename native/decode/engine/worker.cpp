#include "decode/engine/worker.hpp"

#include <chrono>
#include <utility>

#include "decode/engine/labels.hpp"
#include "storage/crc32c.hpp"

namespace recio {
namespace {

// Below this, one read of the whole record is cheaper than reading its head and its rows apart.
constexpr uint32_t kSmallRecord = 16 << 10;
constexpr size_t kKeptRecord = 16 << 20;

// Adds its lifetime to a total.
class Timer {
public:
    explicit Timer(uint64_t& total) : total_(total) {}
    ~Timer() { total_ += uint64_t(std::chrono::nanoseconds(std::chrono::steady_clock::now() - start_).count()); }

private:
    uint64_t& total_;
    const std::chrono::steady_clock::time_point start_ = std::chrono::steady_clock::now();
};

bool read_exactly(int32_t fd, int64_t offset, void* out, size_t size, Counters& counters) {
    const Timer timer(counters.read_ns);
    counters.bytes_read += size;
    return read_at(fd, offset, static_cast<uint8_t*>(out), size) == int64_t(size);
}

bool is_one_part(const uint8_t* record, size_t payload_size) {
    const uint32_t header[2] = {kMagic, uint32_t(payload_size)};
    return std::memcmp(record, header, kPartHeaderSize) == 0;
}

}  // namespace

Worker::Worker(const SimdOps& simd, Interpreter& interpreter)
    : simd_(simd), interpreter_(interpreter), walker_(simd), renderer_(simd, interpreter) {}

template <typename Work>
Fault Worker::guarded(Work work) {
    try {
        return work();
    } catch (const PlanError& error) {
        return {Fault::transform, error.what()};
    } catch (const InterpreterError& error) {
        return {Fault::python, error.what()};
    } catch (const std::bad_alloc&) {
        return {Fault::decode, "there is not enough memory to decode it"};
    }
}

void Worker::serve(Queue& queue) {
    std::vector<RowFault> faults;
    std::weak_ptr<Job> previous;
    for (Queue::Claim claim; (claim = queue.claim()).job;) {
        Job& job = *claim.job;
        if (previous.lock() != claim.job) previous = claim.job, recent_.owner = -1;
        counters_ = {};
        if (claim.mixing) {
            const Timer timer(counters_.busy_ns);
            mix_share(simd_, job.mix, job.spec->views[0].format, job.images[0], job.size(), claim.begin, claim.end,
                      mixed_);
        }
        for (int row = claim.begin; !claim.mixing && row < claim.end; ++row) {
            if (queue.stopped()) return;
            if (queue.paused()) {
                queue.give_back(claim, row);
                break;
            }
            const Timer timer(counters_.busy_ns);
            if (Fault fault = guarded([&] { return process(job, row); })) {
                faults.push_back({row, std::move(fault)});
                if (job.staging) job.staging->add_nothing(row), recent_.owner = -1;
            } else if (const int width = job.spec->label_width; job.spec->boxes) {
                write_objects(renderer_.current_plan().objects, job.labels.data() + size_t(row) * width, width);
            }
            if (record_.size() > kKeptRecord) record_ = std::vector<uint8_t>();
            interpreter_.end_row();
        }
        queue.finish(claim, faults, counters_);
    }
}

Fault Worker::process(Job& job, int row) {
    const DecodeSpec& spec = *job.spec;
    const Location& where = job.locations[row];
    const SeekEntry* entry = read_entry(where);
    const bool partial = job.staging && spec.views.size() == 1 && (where.size > kSmallRecord || !job.cached.empty());
    if (partial && entry && entry->scan_offset && stage_from_entry(job, row, *entry)) return {};

    Bytes payload;
    ImageRecord record;
    {
        const Timer timer(counters_.read_ns);
        if (Fault fault = read_record(where, record_, payload)) return fault;
        counters_.bytes_read += payload.size;
    }
    if (Fault fault = split_payload(payload, record)) return fault;
    if (Fault fault = take_labels(job, row, record)) return fault;
    if (entry && (entry->payload_size != payload.size || entry->payload_crc != crc32c(payload.data, payload.size)))
        entry = nullptr;
    counters_.stale += where.seek_size && !entry;

    const bool baseline = spec.color != kRgba && (!entry || entry->scan_offset) && parse_header(record.image, header_);
    size_t view = baseline ? render_jpeg(job, row, payload, scan_of(record.image, header_), entry) : 0;
    if (view == spec.views.size()) return {};
    ++counters_.general;
    for (const PixelArray array = interpreter_.decode(record.image); view < spec.views.size(); ++view) {
        renderer_.plan({&spec, view, job.key, job.slots[row]}, array.width, array.height, objects_);
        renderer_.open_array(array);
        write(job, row, view);
    }
    return {};
}

// Returns how many views are done. The rest need the general decoder.
size_t Worker::render_jpeg(Job& job, int row, Bytes payload, Bytes scan, const SeekEntry* entry) {
    const Frame& frame = header_.frame;
    const size_t views = job.spec->views.size(), scan_offset = size_t(scan.data - payload.data);
    plan_jpeg(job, row, 0);
    const Rect mcus =
        mcus_under(frame, stored_window(renderer_.current_plan().window(), frame.width, frame.height, orientation_));
    const SeekPoint* stored = entry ? points_of(*entry, scan_offset) : nullptr;
    const SeekPoint* points =
        stored ? stored : walker_.walk(header_, scan, views > 1 ? frame.mcus_y : mcus.y + mcus.height);
    if (!points) return 0;

    const bool cached = !job.cached.empty() && stored && is_one_part(record_.data(), payload.size);
    StagedJpeg jpeg{&header_,     scan.size,       points,
                    orientation_, job.spec->color, cached ? job.cached[row] + kPartHeaderSize + scan_offset : 0};
    bool decoded = false, copied = false;
    for (size_t view = 0; view < views; ++view) {
        if (view) plan_jpeg(job, row, view);
        if (stage(job, row, view, jpeg)) {
            if (jpeg.data && !std::exchange(copied, true))
                std::memcpy(jpeg.data, scan.data + jpeg.begin, jpeg.end - jpeg.begin);
        } else if (renderer_.open_jpeg(header_, scan, points, orientation_, decoded)) {
            write(job, row, view);
        } else {
            return view;
        }
    }
    ++(stored ? counters_.from_seek_points : counters_.walked);
    return views;
}

// Reads only the record's head and the crop's rows. False if anything is amiss, with nothing staged.
bool Worker::stage_from_entry(Job& job, int row, const SeekEntry& entry) {
    const Location& where = job.locations[row];
    if (entry.scan_offset > entry.payload_size || kPartHeaderSize + entry.payload_size > where.size) return false;
    const size_t head_size = kPartHeaderSize + entry.scan_offset;
    if (record_.size() < head_size) record_.resize(head_size);
    const Bytes head{record_.data() + kPartHeaderSize, entry.scan_offset};
    ImageRecord record;
    if (!read_exactly(where.fd, where.offset, record_.data(), head_size, counters_) ||
        !is_one_part(record_.data(), entry.payload_size) || crc32c(head.data, head.size) != entry.head_crc ||
        split_payload(head, record) || take_labels(job, row, record) || !parse_header(record.image, header_))
        return false;
    const SeekPoint* points = points_of(entry, size_t(scan_of(record.image, header_).data - head.data));
    if (!points) return false;
    plan_jpeg(job, row, 0);
    StagedJpeg jpeg{&header_,        entry.payload_size - entry.scan_offset,
                    points,          orientation_,
                    job.spec->color, job.cached.empty() ? 0 : job.cached[row] + head_size};
    if (!stage(job, row, 0, jpeg)) return false;
    if (jpeg.data && !read_exactly(where.fd, where.offset + int64_t(head_size + jpeg.begin), jpeg.data,
                                   jpeg.end - jpeg.begin, counters_))
        job.staging->ask_for_redo(row);
    ++counters_.from_seek_points;
    return true;
}

bool Worker::stage(Job& job, int row, size_t view, StagedJpeg& jpeg) {
    return job.staging && renderer_.plan_is_complete() &&
           job.staging->add_jpeg(int(view), row, jpeg, renderer_.current_plan(), recent_);
}

Fault Worker::take_labels(Job& job, int row, const ImageRecord& record) {
    job.ids[row] = record.id;
    return read_labels(*job.spec, record, job.labels.data() + size_t(row) * job.spec->label_width, objects_);
}

// Null without an entry, or with a damaged one.
const SeekEntry* Worker::read_entry(const Location& where) {
    // A seek point stands for a byte of scan or more.
    if (where.seek_size < sizeof(SeekEntry) || where.seek_size / 8 > where.size) return nullptr;
    entry_size_ = where.seek_size;
    uint8_t* bytes = reinterpret_cast<uint8_t*>(entry_.reserve(entry_size_ / 8 + 1));
    if (!read_exactly(where.seek_fd, where.seek_offset, bytes, entry_size_, counters_)) return nullptr;
    const SeekEntry* entry = reinterpret_cast<const SeekEntry*>(bytes);
    return entry->entry_crc == crc32c(bytes + 4, entry_size_ - 4) ? entry : nullptr;
}

// Null unless the entry has the shape that header_ calls for.
const SeekPoint* Worker::points_of(const SeekEntry& entry, size_t scan_offset) const {
    const bool fits = entry.scan_offset == scan_offset && entry.segment_mcus == uint32_t(header_.frame.segment_mcus) &&
                      entry_size_ == sizeof entry + point_count(header_.frame) * sizeof(SeekPoint);
    return fits ? reinterpret_cast<const SeekPoint*>(&entry + 1) : nullptr;
}

void Worker::plan_jpeg(const Job& job, int row, size_t view) {
    const Frame& frame = header_.frame;
    orientation_ = orientation_of(job.spec->exif ? header_.orientation : 1);
    renderer_.plan({job.spec.get(), view, job.key, job.slots[row], bool(job.staging)},
                   orientation_.swap ? frame.height : frame.width, orientation_.swap ? frame.width : frame.height,
                   objects_);
}

void Worker::write(Job& job, int row, size_t view) {
    const Format& format = job.spec->views[view].format;
    renderer_.finish();
    const std::vector<Erasure>& erasures = renderer_.current_plan().erasures;
    if (job.staging)
        return renderer_.write({format.channels, format.height, format.width, kUint8, false, false, {}, {}},
                               job.staging->add_pixels(int(view), row, erasures));
    uint8_t* image = job.images[view] + row * image_bytes(format);
    renderer_.write(format, image);
    for (const Erasure& erasure : erasures) erase(erasure, format, image);
}

Fault Worker::measure(const DecodeSpec& spec, size_t view, const Location& where, int& width, int& height) {
    return guarded([&]() -> Fault {
        Bytes payload;
        ImageRecord record;
        if (Fault fault = read_record(where, record_, payload)) return fault;
        if (Fault fault = split_payload(payload, record)) return fault;
        const PixelArray array = interpreter_.decode(record.image);
        renderer_.plan({&spec, view, 0, 0}, array.width, array.height, {});
        renderer_.open_array(array);
        renderer_.finish();
        width = renderer_.current_plan().width(), height = renderer_.current_plan().height();
        return {};
    });
}

}  // namespace recio
