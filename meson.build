project(
  'rforest',
  'c', 'cython',
  version: '0.3.0',
  meson_version: '>=1.3',
  default_options: ['buildtype=release', 'b_ndebug=if-release', 'c_std=c11'],
)

if host_machine.endian() != 'little'
  error('rforest needs a little-endian machine')
endif

py = import('python').find_installation(pure: false)
cc = meson.get_compiler('c')
libm = cc.find_library('m', required: false)

cython = meson.get_compiler('cython').cmd_array() + [
  '-3',
  '-Xboundscheck=False',
  '-Xinitializedcheck=False',
  '-Xwraparound=False',
  '-Xcdivision=True',
  '-Xcpow=True',
  '-Xauto_pickle=False',
  '-Xfreethreading_compatible=True',
]

c_args = cc.get_supported_arguments(
  # Fused multiply-add would round differently from one build to the next.
  '-ffp-contract=off',
  '-fno-math-errno',
  '-fno-trapping-math',
  # Joining a struct's fields into vectors stalls the loads that follow.
  '-fno-tree-slp-vectorize',
  # A short loop that is split into several pays for each.
  '-fno-tree-loop-distribution',
  # Scratch memory is reused as more than one type.
  '-fno-strict-aliasing',
)
c_args += '-DRFOREST_ASSERTIONS=@0@'.format(get_option('assertions').to_int())
if cc.get_id() == 'gcc'
  c_args += [
    # Unroll the sorting networks, so that they stay in registers.
    '--param=max-completely-peeled-insns=2000',
    # A Cython function that raises returns an unset struct, which its caller never reads.
    '-Wno-maybe-uninitialized',
  ]
endif

# A vector path is built only if this program, which includes every primitive, links.
probe = '''
#include "../predict/lookups.h"
_Static_assert(LANES >= @0@, "too few lanes");
int32_t numbers[INT_LANES];
int main(void) { return @1@ && int_largest(int_load(numbers)); }
'''
probe_args = cc.get_supported_arguments('-Werror=implicit-function-declaration')
primitives = include_directories('rforest/_core/base')

has_vectors = not get_option('one_lane') and cc.links(
  probe.format(2, 1),
  name: 'vector extensions',
  args: probe_args,
  include_directories: primitives,
)
if has_vectors
  # Spare lanes compute on any bits. One lane goes without the flag, as MSVC must.
  c_args += '-fwrapv'
else
  c_args += '-DRFOREST_ONE_LANE'
endif

avx2_features = ['avx2', 'bmi', 'bmi2', 'popcnt']
avx512_features = avx2_features + ['avx512f', 'avx512bw', 'avx512dq', 'avx512vl']
instruction_sets = {
  'avx2': {'lanes': 4, 'features': avx2_features},
  'avx512': {'lanes': 8, 'features': avx512_features},
}

builds = {}  # the flags of each, by the suffix of its modules
builds_h = configuration_data()
foreach name, needs : instruction_sets
  flags = []
  feature_checks = []
  foreach feature : needs['features']
    flags += '-m' + feature
    feature_checks += f'__builtin_cpu_supports("@feature@")'
  endforeach
  runs = '(' + ' && '.join(feature_checks) + ')'
  is_built = has_vectors and name in get_option('builds') and cc.links(
    probe.format(needs['lanes'], runs),
    name: name,
    args: probe_args + flags,
    include_directories: primitives,
  )
  if is_built
    builds += {'_' + name: flags}
  endif
  builds_h.set('RUNS_' + name.to_upper(), is_built ? runs : '0')
endforeach
if 'baseline' in get_option('builds') or builds.keys().length() == 0
  builds += {'_baseline': []}
endif

compiled_builds = ' '.join(builds.keys()).replace('_', '')
builds_h.set_quoted('COMPILED_BUILDS', compiled_builds)
configure_file(output: 'builds.h', configuration: builds_h)
summary({'Builds': compiled_builds, 'Vectors': has_vectors})

# Hot modules are compiled once per instruction set, and _core/__init__.py lists them too.
hot_modules = [
  'data/draws', 'data/ranks', 'grow/builder', 'predict/walk', 'reduce/neighbours',
  'explain/shapley',
]
plain_modules = [
  'base/runtime', 'data/hashes', 'tree/layout', 'tree/topology', 'encoding/encoder',
  'grow/filling', 'grow/newton', 'predict/paths', 'predict/trunks', 'reduce/halves', 'reduce/quantiles',
  'reduce/sample_lists', 'reduce/survival', 'explain/dependence',
]

# Memoryviews and Cython's other helpers are most of a small module's code. This one holds them.
py.extension_module(
  'shared',
  custom_target(output: 'shared.c', command: cython + ['--generate-shared', '@OUTPUT@']),
  c_args: c_args,
  subdir: 'rforest/_core/base',
  install: true,
)

fs = import('fs')
foreach path : hot_modules + plain_modules
  name = fs.name(path)
  c_source = custom_target(
    input: 'rforest/_core' / path + '.pyx',
    output: name + '.c',
    depfile: name + '.c.dep',
    command: cython + [
      '--shared', 'rforest._core.base.shared', '--depfile', '@INPUT@', '-o', '@OUTPUT@',
    ],
  )
  foreach suffix, flags : path in hot_modules ? builds : {'': []}
    py.extension_module(
      name + suffix,
      c_source,
      # A module's builds share one C source, but Python looks for a function with the file's name.
      c_args: c_args + flags + [f'-DPyInit_@name@=PyInit_@name@@suffix@'],
      include_directories: primitives,
      dependencies: libm,
      subdir: 'rforest/_core' / fs.parent(path),
      install: true,
    )
  endforeach
endforeach

# Only Python's own files are installed. Meson takes no patterns, so Python lists the others.
list_other_files = '''
import pathlib, sys
for path in pathlib.Path(sys.argv[1]).rglob('*.*'):
    if path.suffix not in ('.py', '.pyi', '.typed'):
        print(path.relative_to(sys.argv[1]).as_posix())
'''
other_files = run_command(
  py, '-c', list_other_files, meson.project_source_root() / 'rforest',
  check: true,
).stdout().split()
install_subdir(
  'rforest',
  exclude_files: other_files,
  install_dir: py.get_install_dir(),
  install_tag: 'python-runtime',
)
