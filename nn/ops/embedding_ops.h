// Embeddings. A dense one reads ids from the data itself, since an activation's type cannot hold every id.
#pragma once

#include "nn/ops/operands.h"

namespace halyard::op {

struct Lookup : Lines {
  InputPlace input;
  // Ids in one example, and rows of the table.
  int count = 0;
  int table_rows = 0;

  // -1 beyond the batch, and for a value that is no id, which is also a fault.
  HALYARD_PORTABLE int IdAt(const BatchView& batch, int row, int index) const {
    if (row >= batch.rows) return -1;
    const double value = batch.Value(input, row, index);
    if (value >= 0 && value < table_rows && value == static_cast<int>(value)) return static_cast<int>(value);
    batch.faults->id = {static_cast<float>(value), table_rows};
    return -1;
  }
};

// table -> y, mask?: a line for each id. The mask drops id 0.
struct Embed : Lookup {
  template <typename Team, typename T>
  HALYARD_PORTABLE void Run(const Team& team, int64_t line, const Operands<T>& o) const {
    const int id = IdAt(o.batch, static_cast<int>(line) / count, static_cast<int>(line) % count);
    const float* vector = o.FloatsIn(0, int64_t{id < 0 ? 0 : id} * width);
    T* y = o.Out(0, line * width);
    HALYARD_SIMD
    for (int i = team.first; i < width; i += team.stride) y[i] = OrZero(id >= 0, vector[i]);
    if (o.out[1] != nullptr && team.first == 0) o.Out(1)[line] = id > 0 ? 1.0F : 0.0F;
  }
};

// dy -> dtable. A line owns a part of the table, and adds to it in the batch's order, so no split of the lines changes
// a bit.
struct EmbedGradient : Lookup {
  template <typename Team, typename T>
  HALYARD_PORTABLE void Run(const Team& team, int64_t line, const Operands<T>& o) const {
    RunTogether(team, line, line + 1, o);
  }

  // One pass over the ids serves any number of lines.
  template <typename Team, typename T>
  HALYARD_PORTABLE void RunTogether(const Team& team, int64_t first_line, int64_t end_line,
                                    const Operands<T>& o) const {
    const int64_t begin = table_rows * first_line / lines, end = table_rows * end_line / lines;
    for (int64_t id = begin; id < end; ++id) {
      float* sum = o.FloatsOut(0, id * width);
      HALYARD_SIMD
      for (int i = team.first; i < width; i += team.stride) sum[i] = 0;
    }
    for (int row = 0; row < o.batch.rows; ++row) {
      for (int index = 0; index < count; ++index) {
        const int64_t id = IdAt(o.batch, row, index);
        if (id < begin || id >= end) continue;
        const T* dy = o.In(0, (int64_t{row} * count + index) * width);
        float* sum = o.FloatsOut(0, id * width);
        HALYARD_SIMD
        for (int i = team.first; i < width; i += team.stride) sum[i] += Wide(dy[i]);
      }
    }
  }
};

// floats in the flat buffer -> y: a line is an example.
struct LoadVectors : Lines {
  template <typename Team, typename T>
  HALYARD_PORTABLE void Run(const Team& team, int64_t line, const Operands<T>& o) const {
    const float* vectors = o.FloatsIn(0, line * width);
    T* y = o.Out(0, line * width);
    HALYARD_SIMD
    for (int i = team.first; i < width; i += team.stride) y[i] = vectors[i];
  }
};

// dy -> their gradient there
struct LoadVectorsGradient : Lines {
  template <typename Team, typename T>
  HALYARD_PORTABLE void Run(const Team& team, int64_t line, const Operands<T>& o) const {
    const T* dy = o.In(0, line * width);
    float* gradient = o.FloatsOut(0, line * width);
    HALYARD_SIMD
    for (int i = team.first; i < width; i += team.stride) gradient[i] = Wide(dy[i]);
  }
};

}  // namespace halyard::op
