// recio.records._native. The contracts are in _native.pyi.
#include <nanobind/nanobind.h>
#include <nanobind/ndarray.h>
#include <nanobind/stl/optional.h>

#include <algorithm>
#include <cerrno>
#include <system_error>

#include "bindings/module.hpp"
#include "storage/crc32c.hpp"
#include "bindings/gil.hpp"
#include "storage/system.hpp"
#include "sources/idx.hpp"
#include "sources/locator.hpp"
#include "sources/survey.hpp"

using namespace nanobind::literals;
using namespace recio;

namespace {

template <typename T>
using Input = nb::ndarray<const T, nb::ndim<1>, nb::c_contig, nb::device::cpu>;

template <typename Work>
auto without_gil(Work work) {
    const WithoutGil unlocked;
    return work();
}

// Runs `work` on a surveyor of `source`: a descriptor, or a Python function (offset, size) -> bytes.
template <typename Work>
auto survey(nb::handle source, int64_t file_size, size_t expected, Work work) {
    if (nb::isinstance<nb::int_>(source)) {
        Surveyor surveyor(nb::cast<int32_t>(source), file_size);
        return work(surveyor, [](auto step) { return without_gil(step); });
    }
    auto fetch = [&](int64_t offset, uint8_t* out, size_t size) {
        const auto data = nb::cast<nb::bytes>(call_python(nb::borrow(source), offset, size));
        return int64_t(std::copy_n(static_cast<const uint8_t*>(data.data()), std::min(size, data.size()), out) - out);
    };
    Surveyor surveyor(fetch, file_size, expected);
    return work(surveyor, [](auto step) { return step(); });
}

bool advise(Input<int32_t> fds, Input<int64_t> offsets, Input<int64_t> sizes, Input<uint8_t> stop) {
    if (offsets.size() != fds.size() || sizes.size() != fds.size() || stop.size() != 1)
        throw nb::value_error("the columns differ in length");
    return without_gil([&] { return read_soon({fds.data(), offsets.data(), sizes.data(), fds.size()}, stop.data()); });
}

template <typename T>
nb::object to_numpy(std::vector<T>& values) {
    auto* kept = new std::vector<T>(std::move(values));
    kept->reserve(1);  // NumPy wants an address even for an empty array
    nb::capsule owner(kept, [](void* p) noexcept { delete static_cast<std::vector<T>*>(p); });
    return nb::cast(nb::ndarray<nb::numpy, T, nb::ndim<1>>(kept->data(), {kept->size()}, owner));
}

nb::tuple to_python(Survey survey) {
    return nb::make_tuple(to_numpy(survey.offsets), to_numpy(survey.sizes), to_numpy(survey.label_counts),
                          to_numpy(survey.image_sizes), to_numpy(survey.labels));
}

uint32_t checksum(nb::handle data, uint32_t crc) {
    Py_buffer view;
    if (PyObject_GetBuffer(data.ptr(), &view, PyBUF_SIMPLE) != 0) throw nb::python_error();
    auto work = [&] { return crc32c(static_cast<const uint8_t*>(view.buf), size_t(view.len), crc); };
    crc = view.len < (256 << 10) ? work() : without_gil(work);
    PyBuffer_Release(&view);
    return crc;
}

// Python's mmap would hold one more descriptor for each file.
nb::object map_file(int32_t fd, size_t size) {
    auto* mapping = new Mapping(fd, size);
    nb::capsule owner(mapping, [](void* p) noexcept { delete static_cast<Mapping*>(p); });
    return nb::cast(nb::ndarray<nb::numpy, const uint8_t, nb::ndim<1>>(mapping->data(), {mapping->size()}, owner));
}

// Keeps the arrays that a Locator points into.
struct OwningLocator {
    Locator locator;
    std::vector<Input<int64_t>> wide;
    std::vector<Input<uint32_t>> narrow;

    void add(int32_t fd, Input<int64_t> offsets, Input<uint32_t> sizes, int32_t seek_fd,
             std::optional<Input<int64_t>> entry_starts, std::optional<Input<int64_t>> entry_ends,
             int64_t mapped_size) {
        const size_t count = offsets.size();
        const bool entries = entry_starts && entry_ends;
        if (sizes.size() != count || (entries && (entry_starts->size() != count || entry_ends->size() != count)))
            throw nb::value_error("the columns differ in length");
        wide.push_back(offsets);
        narrow.push_back(sizes);
        if (entries) wide.insert(wide.end(), {*entry_starts, *entry_ends});
        locator.add({offsets.data(), sizes.data(), entries ? entry_starts->data() : nullptr,
                     entries ? entry_ends->data() : nullptr, fd, seek_fd, mapped_size},
                    int64_t(count));
    }

    int64_t locate(Input<int64_t> indices, nb::ndarray<uint8_t, nb::ndim<1>, nb::c_contig> out) const {
        if (out.size() != indices.size() * sizeof(Location)) throw nb::value_error("out has the wrong size");
        return locator.locate(indices.data(), indices.size(), reinterpret_cast<Location*>(out.data()));
    }
};

}  // namespace

void recio::bind_sources(nb::module_& m) {
    m.def("crc32c", &checksum, "data"_a, "crc"_a = 0);
    m.def("map_file", &map_file);
    m.def("read_soon", &advise);
    m.def("scan", [](nb::handle source, int64_t file_size, int64_t offset, size_t limit) {
        return survey(source, file_size, 0, [&](Surveyor& surveyor, auto run) {
            return to_python(run([&] { return surveyor.scan(offset, limit); }));
        });
    });
    m.def("peek", [](nb::handle source, int64_t file_size, Input<int64_t> offsets) {
        return survey(source, file_size, 0, [&](Surveyor& surveyor, auto run) {
            return to_python(run([&] { return surveyor.peek(offsets.data(), offsets.size()); }));
        });
    });
    m.def(
        "read",
        [](nb::handle source, int64_t file_size, int64_t offset, size_t expected) {
            return survey(source, file_size, expected, [&](Surveyor& surveyor, auto run) {
                uint32_t size = 0;
                const Bytes payload = run([&] { return surveyor.read(offset, size); });
                return nb::make_tuple(nb::bytes(payload.data, payload.size), offset + size);
            });
        },
        "source"_a, "file_size"_a, "offset"_a, "expected"_a = 0);
    m.def("parse_idx", [](nb::bytes text, bool with_keys) {
        const std::string_view view(text.c_str(), text.size());
        IdxLines lines = without_gil([&] { return parse_idx(view, with_keys); });
        nb::list keys;
        for (const std::string_view key : lines.keys) keys.append(nb::bytes(key.data(), key.size()));
        return nb::make_tuple(to_numpy(lines.offsets), keys, lines.stop);
    });
    nb::class_<OwningLocator>(m, "Locator")
        .def(nb::init<>())
        .def("add", &OwningLocator::add, "fd"_a, "offsets"_a, "sizes"_a, "seek_fd"_a = kInMemory,
             "entry_starts"_a = nb::none(), "entry_ends"_a = nb::none(), "mapped_size"_a = 0)
        .def("locate", &OwningLocator::locate, "indices"_a, "out"_a.noconvert());
}
