// Formats that are a header and then one array, whose first axis counts examples.
#pragma once

#include "data/input_file.h"
#include "data/source.h"

namespace halyard {

struct ArrayHeader {
  Shape shape;
  NumberType type = proto::ArrayInput::uint8;
  bool big_endian = false;
  // The first axis varies fastest.
  bool column_major = false;
};

// Leaves the file at its first value.
using ArrayHeaderReader = absl::StatusOr<ArrayHeader> (*)(InputFile& file);

// Reads `files` side by side, as the `columns` of the same records.
ReaderOpener ArraysSideBySide(Names columns, std::vector<Path> files, ArrayHeaderReader read_header);

}  // namespace halyard
