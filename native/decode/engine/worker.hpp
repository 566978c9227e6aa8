// What one thread does: read a sample's record, then render it into the batch or stage it for the GPU.
#pragma once

#include "decode/engine/renderer.hpp"
#include "decode/jpeg/walker.hpp"

namespace recio {

class Worker {
public:
    Worker(const SimdOps& simd, Interpreter& interpreter);

    // Works until the queue is stopped or paused.
    void serve(Queue& queue);

    // The size that one sample has after a view's steps.
    Fault measure(const DecodeSpec& spec, size_t view, const Location& where, int& width, int& height);

private:
    template <typename Work>
    Fault guarded(Work work);
    Fault process(Job& job, int row);
    size_t render_jpeg(Job& job, int row, Bytes payload, Bytes scan, const SeekEntry* entry);
    bool stage_from_entry(Job& job, int row, const SeekEntry& entry);
    bool stage(Job& job, int row, size_t view, StagedJpeg& jpeg);
    Fault take_labels(Job& job, int row, const ImageRecord& record);
    const SeekEntry* read_entry(const Location& where);
    const SeekPoint* points_of(const SeekEntry& entry, size_t scan_offset) const;
    void plan_jpeg(const Job& job, int row, size_t view);
    void write(Job& job, int row, size_t view);

    const SimdOps& simd_;
    Interpreter& interpreter_;
    Walker walker_;
    Renderer renderer_;
    JpegHeader header_{};
    Orientation orientation_{};
    std::vector<Object> objects_;
    std::vector<uint8_t> record_;
    Scratch<uint64_t> entry_;
    size_t entry_size_ = 0;
    Scratch<uint8_t> mixed_;
    UploadBuffer::Recent recent_{};
    Counters counters_;
};

}  // namespace recio
