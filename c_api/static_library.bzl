"""An archive of the library with all that it needs, apart from the C and C++ runtimes."""

# It holds one object in which only the C API is global, so a program may link its own Protobuf or
# libpng too. Section groups are dissolved, since the final link could otherwise drop ours in favour
# of a namesake that our local symbols cannot reach. objcopy localises unique symbols only once they
# are weak.
_SCRIPT = """
set -e
archive=$1
shift
object=$(mktemp -d)/tenon.o
trap 'rm -r "${object%/*}"' EXIT
cc -r -nostdlib -Wl,--force-group-allocation -o "$object" "$@"
nm "$object" | awk '$2 == "u" { print $3 } END { print "none" }' >"$object.unique"
objcopy --strip-debug --weaken-symbols="$object.unique" "$object"
objcopy --wildcard -G 'TF_*' -G 'TFE_*' -G 'TN_*' "$object"
strip --strip-unneeded "$object"
ar rcsD "$archive" "$object"
"""

def _static_library(context):
    inputs = context.attr.library[CcInfo].linking_context.linker_inputs.to_list()
    objects = [each for input in inputs for library in input.libraries for each in library.pic_objects]
    flags = [flag for input in inputs for flag in input.user_link_flags if flag.startswith(("-l", "-Wl,--wrap"))]
    system = [flag for flag in flags if flag not in ("-ldl", "-lm", "-lpthread")]
    context.actions.run_shell(
        inputs = objects,
        outputs = [context.outputs.out],
        # libpng and Protobuf need zlib.
        arguments = [context.outputs.out.path] + [each.path for each in objects] + system + ["-lz"],
        command = _SCRIPT,
        use_default_shell_env = True,
        mnemonic = "StaticLibrary",
    )

static_library = rule(
    _static_library,
    attrs = {"library": attr.label(providers = [CcInfo]), "out": attr.output()},
)
