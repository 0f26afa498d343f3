#pragma once

#include <cstdint>

#include "tensor/key.h"
#include "tensor/layout.h"

namespace halyard {

// Writes the initial values of `part` of the flat buffer to `values`, which starts at part.begin and holds zeros.
// A value depends only on the seed, its variable's name and its index there.
void Initialize(const Layout& layout, int64_t seed, Range part, float* values);

// A row's first values follow from the seed, the table's name and the key. The first column's whole numbers get the
// rows that a flat variable of that name would have.
class RowInitializer {
 public:
  RowInitializer(const proto::Variable& table, int64_t seed);

  void Draw(const Key& key, float* values) const;

  // What an id without a row reads as: the row that it would get, or zeros if it must first be admitted.
  void FillAbsent(const Key& key, float* values) const {
    if (table_.table().admit_after() <= 1) return Draw(key, values);
    std::fill_n(values, table_.shape(0), 0);
  }

 private:
  proto::Variable table_;
  uint64_t stream_;
  uint64_t dense_rows_;
};

}  // namespace halyard
