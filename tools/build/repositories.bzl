"""Repositories made from what the machine has installed."""

OLDEST_GCC = 16

# Of libstdc++.a; see runtime/BUILD.bazel.
_NEWER_MEMBERS = ["atomic", "string-inst"]

def _take_from_gcc(ctx):
    """Clang, which lints and builds the fuzzers, uses the same standard library."""
    named = ctx.getenv("CC", "gcc")
    gcc = "gcc" if "clang" in named else named
    version = int(ctx.execute([gcc, "-dumpversion"]).stdout.strip().split(".")[0] or "0")
    if version < OLDEST_GCC:
        fail("Halyard needs GCC %d or later, but %s is version %d.\nPut one first on PATH, or name it in CC." % (OLDEST_GCC, gcc, version))

    def find(file):
        return ctx.path(ctx.execute([gcc, "-print-file-name=" + file]).stdout.strip()).realpath

    ctx.file("compiler.bzl", "GCC_VERSION = %d\nGCC_FOLDER = %r\n" % (version, str(find("libgcc.a").dirname)))
    for member in _NEWER_MEMBERS:
        ctx.execute(["ar", "x", find("libstdc++.a"), member + ".o"])
        ctx.execute(["mv", member + ".o", member + ".pic.o"])
    return "filegroup(name = 'newer_libstdcxx', srcs = %r)" % [member + ".pic.o" for member in _NEWER_MEMBERS]

def _pkg_config(ctx, option, modules):
    result = ctx.execute(["pkg-config", option] + modules)
    if result.return_code != 0:
        fail("%s\nRun ./bazelw, which installs tools/build/packages.txt." % result.stderr)
    return [flag for flag in result.stdout.strip().split(" ") if flag]

def _system_libraries(ctx):
    targets = ['package(default_visibility = ["//visibility:public"])', _take_from_gcc(ctx)]
    targets += ["cc_library(name = %r, linkopts = %r)" % entry for entry in ctx.attr.link_flags.items()]
    for name, path in ctx.attr.files.items():
        if not ctx.path(path).exists:
            fail("%s is missing.\nRun ./bazelw, which installs tools/build/packages.txt." % path)
        ctx.symlink(path, name)
        targets.append("exports_files([%r])" % name)
    for name, modules in ctx.attr.pkg_config.items():
        compiling = depset(_pkg_config(ctx, "--cflags", modules)).to_list()
        linking = depset(_pkg_config(ctx, "--libs", modules)).to_list()

        # Bazel takes include folders only from inside a repository.
        includes = []
        for flag in compiling:
            if flag.startswith("-I"):
                includes.append("%s/%d" % (name, len(includes)))
                ctx.symlink(flag[2:], includes[-1])
        targets.append("cc_library(name = %r, hdrs = glob(%r), includes = %r, defines = %r, linkopts = %r)" % (
            name,
            [folder + "/**" for folder in includes],
            includes,
            [flag[2:] for flag in compiling if flag.startswith("-D")],
            [flag for flag in linking if flag[:2] in ("-l", "-L")],
        ))
    ctx.file("BUILD.bazel", "\n".join(targets) + "\n")

system_libraries = repository_rule(
    doc = "One cc_library for each system library.",
    implementation = _system_libraries,
    attrs = {
        "files": attr.string_dict(doc = "Target name to a file that a package installs."),
        "link_flags": attr.string_list_dict(doc = "Target name to linker flags."),
        "pkg_config": attr.string_list_dict(doc = "Target name to pkg-config modules."),
    },
    configure = True,
    local = True,
)

def _python_rules_stand_in(ctx):
    ctx.file("BUILD", "")
    ctx.file("python/BUILD", "")
    ctx.file("python/defs.bzl", "py_binary = native.py_binary\npy_test = native.py_test\n")

python_rules_stand_in = repository_rule(
    doc = "The part of rules_python that Bazel's own tools load.",
    implementation = _python_rules_stand_in,
)
