// Turns sample indices into locations across many tables, without copying their columns together.
#pragma once

#include <vector>

#include "sources/location.hpp"
#include "storage/file_table.hpp"

namespace recio {

// One extent for each row of a table. The caller keeps the columns alive. With no columns, every extent is absent.
struct ExtentColumns {
    int32_t file = kInMemory;  // With Packing::whole_file, row i is the file `file + i`, and there are no columns.
    Packing packing = Packing::plain;
    const int64_t* offsets = nullptr;
    const uint32_t* sizes = nullptr;
    const int64_t* ends = nullptr;  // These are given instead of sizes.
    const uint32_t* leads = nullptr;
    const uint32_t* checksums = nullptr;  // These are given together with leads.

    Extent operator[](int64_t row) const;
};

struct TableColumns {
    ExtentColumns images;
    ExtentColumns entries;
    ExtentColumns witnesses;
    Extent first_label;  // The labels of the later rows follow it in memory.
    // If columns are mapped from the file of the entries, this is the size that the file had then.
    int64_t mapped_size = 0;
};

class Locator {
public:
    explicit Locator(const FileTable& files) : files_(files) {}

    void add(const TableColumns& table, int64_t count);

    // Throws std::out_of_range for a bad index. Returns -1, or the number of a table whose mapped file has been
    // overwritten: it now holds other columns, and touching lost pages would kill the process.
    int64_t locate(const int64_t* indices, size_t count, Location* out) const;

private:
    bool is_overwritten(const TableColumns& table) const;

    const FileTable& files_;
    std::vector<TableColumns> tables_;
    std::vector<int64_t> starts_{0};  // This has each table's first index, and then the total.
};

}  // namespace recio
