workspace(name = "halyard")

load("//tools/build:cuda.bzl", "cuda_toolkit")
load("//tools/build:repositories.bzl", "python_rules_stand_in", "system_libraries")

# Bazel would download these three unless they are defined first.
local_repository(
    name = "rules_cc",
    path = "/usr/share/bazel/rules/cc",
)

local_repository(
    name = "bazel_skylib",
    path = "/usr/share/bazel/tools/skylib",
)

python_rules_stand_in(name = "rules_python")

cuda_toolkit(name = "cuda")

system_libraries(
    name = "system",
    files = {"chart.js": "/usr/share/javascript/chart.js/chart.min.js"},
    # Libraries that ship no pkg-config file.
    link_flags = {"onednn": ["-ldnnl"]},
    pkg_config = {
        "absl": [
            "absl_cleanup",
            "absl_flat_hash_map",
            "absl_flat_hash_set",
            "absl_random_random",
            "absl_statusor",
            "absl_str_format",
            "absl_strings",
            "absl_synchronization",
            "absl_time",
        ],
        "eigen": ["eigen3"],
        "grpc": ["grpc++"],
        "gtest": ["gmock_main"],
        "highway": ["libhwy"],
        "http": ["cpp-httplib"],
        "isal": ["libisal"],
        "jpeg": ["libturbojpeg"],
        "json": ["nlohmann_json"],
        "openssl": ["libcrypto"],
        "pmix": ["pmix"],
        "png": ["libpng"],
        "prometheus": ["prometheus-cpp-core"],
        "protobuf": ["protobuf"],
        "rocksdb": ["rocksdb"],
        "utf8proc": ["libutf8proc"],
        "xxhash": ["libxxhash"],
        "zlib": ["zlib"],
    },
)
