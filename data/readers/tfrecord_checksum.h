#pragma once

#include <isa-l/crc.h>

#include <bit>
#include <cstdint>

#include "absl/strings/string_view.h"

namespace halyard {

// TensorFlow's masked CRC-32C.
inline uint32_t TfRecordChecksum(absl::string_view bytes) {
  const uint32_t crc =
      ~crc32_iscsi(reinterpret_cast<unsigned char*>(const_cast<char*>(bytes.data())), bytes.size(), ~0U);
  return std::rotr(crc, 15) + 0xa282ead8;
}

}  // namespace halyard
