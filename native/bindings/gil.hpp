// Giving up the GIL, and calling Python, on threads that may outlive the interpreter. For the bindings only.
//
// Before 3.14, a dying interpreter ends any daemon thread that asks for the GIL, with pthread_exit. That unwinds
// the stack, and our destructors would then abort the process or touch Python objects. So the thread sleeps instead.
#pragma once

#include <nanobind/nanobind.h>

#include <chrono>
#include <thread>

namespace recio {

// `step` is a call into CPython, so nothing but the end of the thread can unwind it.
template <typename Step>
auto or_sleep_forever(Step step) noexcept {
    try {
        return step();
    } catch (...) {
        for (;;) std::this_thread::sleep_for(std::chrono::hours(1));
    }
}

class WithoutGil {
public:
    WithoutGil() = default;
    WithoutGil(const WithoutGil&) = delete;
    ~WithoutGil() {
        or_sleep_forever([this] { PyEval_RestoreThread(state_); });
    }

private:
    PyThreadState* const state_ = PyEval_SaveThread();
};

// Inside a WithoutGil. PyGILState_Ensure would crash once the interpreter is gone.
class WithGil {
public:
    explicit WithGil(PyThreadState* state) {
        or_sleep_forever([state] { PyEval_RestoreThread(state); });
    }
    WithGil(const WithGil&) = delete;
    ~WithGil() { PyEval_SaveThread(); }
};

template <typename... Arguments>
nanobind::object call_python(nanobind::object function, const Arguments&... arguments) {
    const nanobind::tuple packed = nanobind::make_tuple(arguments...);
    PyObject* result = or_sleep_forever([&] { return PyObject_CallObject(function.ptr(), packed.ptr()); });
    if (!result) throw nanobind::python_error();
    return nanobind::steal(result);
}

}  // namespace recio
