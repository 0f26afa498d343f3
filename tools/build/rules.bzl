"""The project's C++ and protobuf targets."""

load("@system//:compiler.bzl", "GCC_VERSION")
load(":repositories.bzl", "OLDEST_GCC")

_COPTS = [
    "-Wall",
    "-Wextra",
    # Each newer compiler and library brings warnings of its own, which must not stop a user's build.
    "-Werror" if GCC_VERSION == OLDEST_GCC else "-Wno-error",
    "-Wno-cpp",  # Debian 12's Abseil includes <ciso646>.
    "-Wno-missing-field-initializers",
    "-Wno-sign-compare",
    "-fopenmp-simd",
]

# For loops that the compiler must vectorize.
KERNEL_COPTS = ["-O3", "-fno-math-errno", "-fno-trapping-math"]

# A package may depend only on those before it.
_LAYERS = [
    "proto",
    "base",
    "job",
    "tensor",
    "optim",
    "storage",
    "nn",
    "data",
    "tuner",
    "rpc",
    "ps",
    "worker",
    "chief",
    "host",
    "tools",
    "python",
    "tests",
]

def later_layers(but = []):
    """The visibility of a library: its own top-level package and those that may depend on it."""
    own = native.package_name().split("/")[0]
    return ["//%s:__subpackages__" % layer for layer in _LAYERS[_LAYERS.index(own):] if layer not in but]

def halyard_library(name, copts = [], **kwargs):
    """A library of NAME.h and NAME.cc, whichever exist, unless told otherwise."""
    kwargs.setdefault("srcs", native.glob([name + ".cc"], allow_empty = True))
    kwargs.setdefault("hdrs", native.glob([name + ".h"], allow_empty = True))
    native.cc_library(name = name, copts = _COPTS + copts, **kwargs)

def halyard_binary(name, deps, linkopts = [], **kwargs):
    native.cc_binary(
        name = name,
        copts = _COPTS,
        linkopts = ["-Wl,--as-needed"] + linkopts,
        deps = deps + ["//tools/build/runtime"],
        **kwargs
    )

def halyard_test(name, deps, size = "small", **kwargs):
    """One test program for all of a package's *_test.cc, unless told otherwise."""
    kwargs.setdefault("srcs", native.glob(["*_test.cc"]))
    native.cc_test(
        name = name,
        size = size,
        # Optimizing test bodies doubles their compile time and gains nothing.
        copts = _COPTS + ["-O0", "-U_FORTIFY_SOURCE"],
        deps = deps + ["//base:testing"],
        **kwargs
    )

def halyard_fuzz(name, deps):
    """From NAME.cc, as base/fuzzing.h describes: the test NAME_test and, under --config=fuzz, the fuzzer NAME."""
    halyard_test(name = name + "_test", size = "medium", srcs = [name + ".cc"], deps = deps + ["//base:fuzz_driver"])
    halyard_binary(
        name = name,
        srcs = [name + ".cc"],
        testonly = True,
        linkopts = ["-fsanitize=fuzzer"],
        tags = ["manual"],
        deps = deps + ["//base:libfuzzer_driver", "//base:testing"],
    )

def halyard_proto(name, imports = []):
    """The C++ library NAME for NAME.proto; `imports` names all that it imports, directly or not."""
    native.genrule(
        name = name + "_generated",
        srcs = [file + ".proto" for file in [name] + imports],
        outs = [name + ".pb.h", name + ".pb.cc"],
        cmd = "protoc --cpp_out=$(GENDIR) $(location %s.proto)" % name,
    )
    native.cc_library(
        name = name,
        srcs = [name + ".pb.cc"],
        hdrs = [name + ".pb.h"],
        copts = ["-O1", "-Wno-cpp"],
        deps = [":" + other for other in imports] + ["@system//:protobuf"],
    )

def halyard_text(name, srcs, constant):
    """A C++ source that defines the array `constant` as the text of `srcs`, one after another."""
    native.genrule(
        name = name,
        srcs = srcs,
        outs = [name + "_text.cc"],
        cmd = """{ printf 'namespace halyard { extern const char %s[] = R"embedded('; cat $(SRCS); echo ')embedded"; }'; } >$@""" % constant,
    )
