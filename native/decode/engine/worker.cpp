#include "decode/engine/worker.hpp"

#include <algorithm>
#include <utility>

#include "decode/engine/labels.hpp"
#include "storage/timer.hpp"

namespace recio {
namespace {

// Up to this size, one read of the whole sample is cheaper than reading its header and its rows apart.
constexpr size_t kSmallSample = 16 << 10;

// A worker claims about this much work at once, which is a single image if some are slow. So no row waits behind a
// slow one while other workers are idle, and quick rows share the cost of a claim.
constexpr uint64_t kClaimNs = 200'000;
constexpr int kMostRowsInClaim = 16;
// This much of the next sample is brought into the processor's cache.
constexpr size_t kPrefetchedBytes = 1 << 10;

// Turns what `work` may throw into a fault.
template <typename Work>
Fault guarded(Work work) {
    try {
        return work();
    } catch (const PlanError& error) {
        return {error.kind, error.what()};
    } catch (const InterpreterError& error) {
        return {Fault::python, error.what()};
    } catch (const std::bad_alloc&) {
        return {Fault::memory, "there is not enough memory to decode it"};
    }
}

void prefetch(const Job& job, int row) {
    job.files->prefetch(job.locations[row].image, kPrefetchedBytes);
    job.files->prefetch(job.locations[row].entry, sizeof(SeekEntryHead));
    job.files->verified().prefetch(job.locations[row].entry);
    for (size_t field = 0; field < job.spec->fields.size(); ++field)
        job.files->prefetch(job.field_extent(row, field), kPrefetchedBytes);
}

Fault check_side_to_pad(const Plan& plan) {
    if (greater(plan.width(), plan.height()) <= kMostSideToPad) return {};
    return {Fault::too_large, "it ends up " + size_text(plan.width(), plan.height()) +
                                  ", but the limit of PadToBatch is " + std::to_string(kMostSideToPad) + " a side"};
}

}  // namespace

Worker::Worker(const SimdOps& simd, Interpreter& interpreter, const Libraries& libraries)
    : simd_(simd),
      interpreter_(interpreter),
      followers_(simd, interpreter, libraries, field_reader_),
      walker_(simd),
      scans_(simd),
      library_decoder_(libraries),
      renderer_(simd, interpreter, &followers_),
      padder_(simd) {}

void Worker::serve(Queue& queue) {
    std::weak_ptr<Job> previous_job;
    uint64_t usual_row_ns = kClaimNs;
    while (true) {
        const int most_rows = int(std::clamp<uint64_t>(kClaimNs / (usual_row_ns + 1), 1, kMostRowsInClaim));
        const Queue::Claim claim = queue.claim(most_rows);
        if (!claim.job) return;
        Job& job = *claim.job;
        if (previous_job.lock() != claim.job) {
            previous_job = claim.job;
            recent_.owner = -1;
        }
        if (claim.round == Round::mixing) {
            const Timer timer(report_.counters.busy_ns);
            mix_share(simd_, job.mix, job.spec->views[0].format, job.images[0], job.size(), claim.begin, claim.end,
                      mixed_);
        } else if (claim.round == Round::padding) {
            const Timer timer(report_.counters.busy_ns);
            for (int row = claim.begin; row < claim.end && !queue.stopped(); ++row) pad_row(job, row);
        } else {
            const Timer timer(report_.counters.busy_ns);
            for (int row = claim.begin; row < claim.end && !queue.stopped(); ++row) {
                if (row + 1 < claim.end) prefetch(job, row + 1);
                do_row(job, row);
            }
        }
        if (queue.stopped()) return;
        usual_row_ns = (3 * usual_row_ns + report_.counters.busy_ns / (claim.end - claim.begin)) / 4;
        for (SampleReader* reader : {&reader_, &field_reader_.samples()}) {
            report_.counters.bytes_read += std::exchange(reader->bytes_read, 0);
            report_.counters.read_ns += std::exchange(reader->read_ns, 0);
        }
        queue.finish(claim, std::exchange(report_, {}));
    }
}

void Worker::do_row(Job& job, int row) {
    const uint64_t scans_before = report_.counters.from_scans;
    Fault fault = timed_process(job, row);
    if (!fault && job.spec->padding) fault = check_side_to_pad(renderer_.current_plan());
    if (!fault && !job.spec->fields.empty())
        fault = guarded([&] { return followers_.make(renderer_.current_plan(), objects_); });
    if (fault) {
        report_.faults.push_back({row, std::move(fault)});
        if (job.spec->padding) job.placements[row] = {};
        if (job.upload) {
            job.upload->add_nothing(row);
            recent_.owner = -1;
        }
    } else if (job.spec->labels.kind == LabelFormat::boxes) {
        write_objects(job.spec->labels, renderer_.current_plan().objects, job.label_row(row));
    }
    reader_.close();
    field_reader_.samples().close();
    // Multi-scan JPEGs may be rare, so the next one is not left to give back a giant's memory.
    if (report_.counters.from_scans == scans_before) {
        scans_.trim();
        renderer_.trim_scans();
    }
    library_decoder_.end_row();
    followers_.end_row();
    interpreter_.end_row();
}

void Worker::pad_row(Job& job, int row) {
    Fault fault = guarded([&] {
        padder_.pad_row(job, row);
        return Fault{};
    });
    if (fault) report_.faults.push_back({row, std::move(fault)});
}

Fault Worker::timed_process(Job& job, int row) {
    Counters& counters = report_.counters;
    const uint64_t slow_before = counters.slow_images();
    uint64_t row_ns = 0;
    Fault fault = guarded([&] {
        const Timer timer(row_ns);
        return process(job, row);
    });
    if (counters.slow_images() != slow_before) counters.slow_ns += row_ns;
    return fault;
}

Fault Worker::process(Job& job, int row) {
    const DecodeSpec& spec = *job.spec;
    const Location& location = job.locations[row];
    if (Fault fault = reader_.open(*job.files, location)) return fault;
    if (Fault fault = read_fields(job, row)) return fault;
    const bool is_large = reader_.stored_size() > kSmallSample;
    const bool is_held = job.files->holds_files();
    const bool reads_in_part = job.upload && spec.views.size() == 1 && (is_large || is_held);
    const bool checks_once = reads_in_part && (is_held || is_likely_a_copy(location.entry, reader_.stored_size()));
    // The key is made before anything is read, so that it cannot vouch for a later state of the files.
    const VerifiedSet::Key key = checks_once ? key_of_entry(reader_, *job.files, location) : VerifiedSet::Key{};
    if (job.files->verified().has(key) && (upload_held_window(job, row) || upload_copy(job, row))) return {};

    bool has_entry = entry_.read(reader_, *job.files, location.entry);
    if (reads_in_part && has_entry && entry_.has_points() && upload_window(job, row)) {
        job.files->verified().add(key);
        return {};
    }
    if (reads_in_part && is_large && !location.entry.size && upload_scan(job, row)) return {};

    StoredSample sample;
    if (Fault fault = reader_.read(sample)) return fault;
    if (Fault fault = take_label(job, row, sample)) return fault;
    has_entry = has_entry && entry_.matches(sample);
    if (location.entry.size && !has_entry) report_.stale_rows.push_back(row);

    size_t view = spec.color == kRgba ? 0 : render_natively(job, row, sample, has_entry, key);
    if (view == spec.views.size()) return {};

    const PixelArray pixels = decode_to_pixels(job, row, sample.image);
    for (; view < spec.views.size(); ++view) {
        renderer_.plan({&spec, view, job.key, job.slots[row], bool(job.upload)}, pixels.width, pixels.height, objects_);
        renderer_.open_array(pixels);
        write(job, row, view);
    }
    return {};
}

Fault Worker::read_fields(Job& job, int row) {
    if (Fault fault = field_reader_.keep_contents(job, row)) return fault;
    return followers_.start_row(job, row, objects_);
}

Fault Worker::take_label(Job& job, int row, const StoredSample& sample) {
    job.ids[row] = sample.id;
    followers_.note_context(sample);
    if (job.spec->labels.kind == LabelFormat::boxes && followers_.is_annotated()) return {};
    return read_label(job.spec->labels, sample.label, job.label_row(row), objects_);
}

Fault Worker::measure(Job& job, size_t view, int& width, int& height) {
    return guarded([&]() -> Fault {
        StoredSample sample;
        if (Fault fault = reader_.open(*job.files, job.locations[0])) return fault;
        if (Fault fault = read_fields(job, 0)) return fault;
        if (Fault fault = reader_.read(sample)) return fault;
        const PixelArray pixels = interpreter_.decode(sample.image);
        renderer_.plan({job.spec.get(), view, 0, 0}, pixels.width, pixels.height, objects_);
        renderer_.open_array(pixels);
        renderer_.finish();
        width = renderer_.current_plan().width();
        height = renderer_.current_plan().height();
        return {};
    });
}

}  // namespace recio
