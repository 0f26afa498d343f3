#pragma once

#include <memory>

namespace rocksdb {
class Env;
}

namespace halyard {

// Where a RocksDB database keeps its files as scratch files, which end with the process however that ends.
std::unique_ptr<rocksdb::Env> NewEnvOfUnnamedFiles();

}  // namespace halyard
