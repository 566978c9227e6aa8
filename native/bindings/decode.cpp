// recio.decode._native. The threads are Python's: each calls Queue.serve, which gives up the GIL and takes
// it again only for an image or a step that needs the interpreter.
#include <nanobind/nanobind.h>
#include <nanobind/ndarray.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/shared_ptr.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/tuple.h>
#include <nanobind/stl/vector.h>

#include <algorithm>

#include "bindings/module.hpp"
#include "decode/engine/worker.hpp"
#include "bindings/python_interpreter.hpp"
#include "decode/single.hpp"
#include "bindings/gil.hpp"

using namespace nanobind::literals;

namespace recio {
namespace {

template <typename T>
using Vector = nb::ndarray<const T, nb::ndim<1>, nb::c_contig, nb::device::cpu>;

const SimdOps& simd_ops_named(const std::optional<std::string>& name) {
    for (const SimdOps* simd : available_simd_ops())
        if (!name || *name == simd->name) return *simd;
    throw std::invalid_argument("this CPU does not have the instruction set " + *name);
}

Bytes bytes_of(const nb::bytes& bytes) { return {static_cast<const uint8_t*>(bytes.data()), bytes.size()}; }

std::vector<Location> locations_of(const Vector<uint8_t>& bytes) {
    std::vector<Location> locations(bytes.size() / sizeof(Location));
    std::copy_n(bytes.data(), locations.size() * sizeof(Location), reinterpret_cast<uint8_t*>(locations.data()));
    return locations;
}

template <typename T>
nb::bytes as_bytes(const std::vector<T>& values) {
    return nb::bytes(values.data(), values.size() * sizeof(T));
}

void bind_seek_entries(nb::module_& m) {
    m.def(
        "seek_entry",
        [](const nb::bytes& payload, std::optional<std::string> instruction_set) {
            const SimdOps& simd = simd_ops_named(instruction_set);
            std::vector<uint8_t> entry;
            {
                const Bytes bytes = bytes_of(payload);
                const WithoutGil unlocked;
                thread_local Walker usual(simd_ops_named({}));  // a packer's images share their tables
                Walker named(simd);
                append_seek_entry(instruction_set ? named : usual, bytes, entry);
            }
            return as_bytes(entry);
        },
        "payload"_a, "instruction_set"_a = nb::none());

    m.def("seek_entries", [](const Vector<uint8_t>& locations) {
        std::vector<uint8_t> entries, buffer;
        std::vector<uint32_t> sizes;
        {
            const WithoutGil unlocked;
            Walker walker(simd_ops_named({}));
            for (const Location& where : locations_of(locations)) {
                Bytes payload;
                const size_t before = entries.size();
                if (!read_record(where, buffer, payload)) append_seek_entry(walker, payload, entries);
                sizes.push_back(uint32_t(entries.size() - before));
            }
        }
        return nb::make_tuple(as_bytes(entries), as_bytes(sizes));
    });

    m.def("takes_fast_path", [](const nb::bytes& image) {
        const Bytes bytes = bytes_of(image);
        const WithoutGil unlocked;
        JpegHeader header;
        Walker walker(simd_ops_named({}));
        return parse_header(bytes, header) && walker.walk(header, scan_of(bytes, header), header.frame.mcus_y);
    });
}

void bind_single_images(nb::module_& m) {
    m.def("decode_jpeg", [](const nb::bytes& image, bool luma, bool bgr, bool exif, int shorter_side) -> nb::object {
        const Bytes bytes = bytes_of(image);
        OwnedPixels pixels;
        {
            const WithoutGil unlocked;
            thread_local const auto decoder = std::make_unique<SingleDecoder>(simd_ops_named({}));
            pixels = decoder->decode(bytes, {luma ? kLuma : kRgb, bgr, exif, shorter_side});
        }
        if (!pixels.data) return nb::none();
        const nb::capsule owner(pixels.data.get(), [](void* data) noexcept { delete[] static_cast<uint8_t*>(data); });
        return nb::cast(nb::ndarray<nb::numpy, uint8_t>(
            pixels.data.release(), {size_t(pixels.height), size_t(pixels.width), size_t(pixels.channels)}, owner));
    });
}

// Its steps; its height and width; its scale and bias by channel.
using ViewSpec = std::tuple<std::vector<Step>, std::pair<int, int>, std::vector<float>, std::vector<float>>;

View make_view(const ViewSpec& spec, Format format) {
    const auto& [steps, size, scale, bias] = spec;
    View view{steps, format};
    std::tie(view.format.height, view.format.width) = size;
    for (int c = 0; c < format.channels; ++c) view.format.scale[c] = scale.at(c), view.format.bias[c] = bias.at(c);
    return view;
}

// Jobs share the spec, and may outlive the Python object without holding the GIL.
struct SharedSpec {
    std::shared_ptr<const DecodeSpec> spec;
};

void bind_recipe(nb::module_& m) {
    nb::class_<SharedSpec>(m, "DecodeSpec")
        .def(
            "__init__",
            [](SharedSpec* self, const std::vector<ViewSpec>& views, size_t shared_steps, int channels, int dtype,
               bool interleaved, bool bgr, int color, bool exif, int label_width, int label_column, bool boxes,
               std::optional<std::string> instruction_set) {
                DecodeSpec spec{{},          shared_steps, Color(color), exif,
                                label_width, label_column, boxes,        &simd_ops_named(instruction_set)};
                for (const ViewSpec& view : views)
                    spec.views.push_back(make_view(view, {channels, 0, 0, DType(dtype), interleaved, bgr, {}, {}}));
                new (self) SharedSpec{std::make_shared<DecodeSpec>(std::move(spec))};
            },
            "views"_a, "shared_steps"_a, "channels"_a, "dtype"_a, "interleaved"_a, "bgr"_a, "color"_a, "exif"_a,
            "label_width"_a, "label_column"_a, "boxes"_a, "instruction_set"_a.none())
        .def("measure",
             [](const SharedSpec& self, size_t view, const Vector<uint8_t>& location, nb::object helper) {
                 PythonInterpreter interpreter(helper);
                 int width = 0, height = 0;
                 const Fault fault = [&] {
                     const WithoutGil unlocked;
                     return Worker(*self.spec->simd, interpreter)
                         .measure(*self.spec, view, locations_of(location).at(0), width, height);
                 }();
                 return nb::make_tuple(int(fault.kind), fault.cause, height, width);
             })
        .def("view_offset", [](const SharedSpec& self, size_t view,
                               int rows) { return view_offset(self.spec->formats(), view, rows); })
        .def("least_staging",
             [](const SharedSpec& self, int rows) { return UploadBuffer::least_capacity(rows, self.spec->formats()); });
    m.def("least_scratch", &UploadBuffer::least_scratch);
}

void bind_job(nb::module_& m) {
    nb::class_<Job>(m, "Job")
        .def_prop_ro("done", [](const Job& job) { return job.done.load(); })
        .def("labels", [](const Job& job) { return as_bytes(job.labels); })
        .def("ids", [](const Job& job) { return as_bytes(job.ids); })
        .def("faults",
             [](const Job& job) {
                 nb::list faults;
                 for (const auto& [row, fault] : job.faults)
                     faults.append(nb::make_tuple(row, int(fault.kind), fault.cause));
                 return faults;
             })
        .def("counters",
             [](const Job& job) {
                 const Counters& c = job.counters;
                 return nb::make_tuple(c.from_seek_points, c.walked, c.general, c.stale, c.bytes_read, c.read_ns,
                                       c.busy_ns);
             })
        .def("staged_bytes", [](const Job& job) { return job.staging->used(); })
        .def("launches", [](const Job& job, uintptr_t staging, uintptr_t scratch, uintptr_t out) {
            auto pointer = [](uintptr_t address) { return reinterpret_cast<uint8_t*>(address); };
            nb::list all;
            for (const Launch& launch :
                 job.staging->launches(pointer(staging), pointer(scratch), pointer(out), job.mix))
                all.append(
                    nb::make_tuple(int(launch.kernel), launch.blocks, nb::bytes(&launch.batch, sizeof launch.batch)));
            return all;
        });
    m.def("run_on_host", [](int kernel, int blocks, const nb::bytes& arguments) {
        Launch launch{KernelId(kernel), blocks, {}};
        std::memcpy(&launch.batch, arguments.data(), std::min(arguments.size(), sizeof launch.batch));
        run_on_host(launch);
    });
    m.attr("THREADS_PER_BLOCK") = kThreads;
}

void bind_queue(nb::module_& m) {
    nb::class_<Queue>(m, "Queue")
        .def(nb::init<int>())
        .def(
            "submit",
            [](Queue& queue, const SharedSpec& shared, const Vector<uint8_t>& locations, const Vector<uint64_t>& slots,
               uint64_t key, uintptr_t memory, size_t staging_size, size_t scratch_size,
               std::optional<Vector<uint64_t>> cached, std::tuple<int, int, int, int, float> mix, bool urgent) {
                const DecodeSpec& spec = *shared.spec;
                const std::vector<Format> formats = spec.formats();
                auto job = std::make_shared<Job>();
                job->spec = shared.spec;
                job->locations = locations_of(locations);
                const size_t count = job->locations.size();
                if (!count || slots.size() != count || (cached && cached->size() != count))
                    throw std::invalid_argument("a job needs one location and one slot for each of its rows");
                job->slots.assign(slots.data(), slots.data() + count);
                if (cached) job->cached.assign(cached->data(), cached->data() + count);
                job->key = key;
                const auto [x, y, width, height, own] = mix;
                job->mix = {{x, y, width, height}, own};
                uint8_t* start = reinterpret_cast<uint8_t*>(memory);
                if (staging_size)
                    job->staging =
                        std::make_unique<UploadBuffer>(start, staging_size, int(count), formats, scratch_size);
                for (size_t view = 0; !staging_size && view < formats.size(); ++view)
                    job->images.push_back(start + view_offset(formats, view, int(count)));
                job->labels.resize(count * spec.label_width);
                job->ids.resize(count);
                queue.submit(job, urgent);
                return job;
            },
            "spec"_a, "locations"_a, "slots"_a, "key"_a, "memory"_a, "staging_size"_a, "scratch_size"_a,
            "cached"_a.none(), "mix"_a, "urgent"_a)
        .def("wait",
             [](Queue& queue, const Job& job, double seconds) {
                 const WithoutGil unlocked;
                 return queue.wait(job, seconds);
             })
        .def("set_paused", &Queue::set_paused)
        .def("stop", &Queue::stop)
        .def("serve", [](Queue& queue, const SharedSpec& shared, nb::object helper) {
            PythonInterpreter interpreter(helper);
            const WithoutGil unlocked;
            Worker(*shared.spec->simd, interpreter).serve(queue);
        });
}

}  // namespace
}  // namespace recio

void recio::bind_decode(nb::module_& m) {
    m.def("instruction_sets", [] {
        std::vector<std::string> names;
        for (const recio::SimdOps* simd : recio::available_simd_ops()) names.push_back(simd->name);
        return names;
    });
    recio::bind_seek_entries(m);
    recio::bind_single_images(m);
    recio::bind_recipe(m);
    recio::bind_job(m);
    recio::bind_queue(m);
}
