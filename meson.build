project(
  'rforest',
  'c', 'cython',
  version: '0.1.1',
  meson_version: '>=1.3',
  default_options: ['buildtype=release', 'c_std=c11'],
)

if host_machine.endian() != 'little'
  error('rforest needs a little-endian machine')
endif

py = import('python').find_installation(pure: false)
cc = meson.get_compiler('c')
libm = cc.find_library('m', required: false)

checks = get_option('bounds_checks') ? 'True' : 'False'
cython_args = [
  '-Xboundscheck=' + checks,
  '-Xinitializedcheck=' + checks,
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
  # Let GCC unroll the sorting networks, so that they stay in registers.
  '--param=max-completely-peeled-insns=2000',
  # Joining a struct's fields into vectors stalls the loads that follow.
  '-fno-tree-slp-vectorize',
  # Scratch memory is reused as more than one type.
  '-fno-strict-aliasing',
)
if get_option('one_lane')
  c_args += '-DRFOREST_ONE_LANE'
endif

# The flags of each instruction set. rforest/_core/base/cpu.pyx checks for the same features.
avx2_args = ['-mavx2', '-mbmi', '-mbmi2', '-mpopcnt']
avx512_args = avx2_args + ['-mavx512f', '-mavx512bw', '-mavx512dq', '-mavx512vl']
builds = {}
if 'baseline' in get_option('builds')
  builds += {'_baseline': []}
endif
if host_machine.cpu_family() == 'x86_64' and cc.get_argument_syntax() == 'gcc'
  foreach name, flags : {'avx2': avx2_args, 'avx512': avx512_args}
    if name in get_option('builds')
      builds += {'_' + name: flags}
    endif
  endforeach
endif

configure_file(
  output: 'builds.h',
  configuration: {'COMPILED_BUILDS': '"' + ' '.join(builds.keys()).replace('_', '') + '"'},
)

# Hot modules are built once per instruction set, and plain ones once.
hot_modules = []
plain_modules = []
foreach folder : ['base', 'data', 'tree', 'levels', 'grow', 'predict', 'reduce', 'explain']
  subdir('rforest/_core' / folder)
endforeach

fs = import('fs')
foreach path : hot_modules + plain_modules
  foreach suffix, flags : path in hot_modules ? builds : {'': []}
    py.extension_module(
      fs.name(path) + suffix,
      'rforest/_core' / path + '.pyx',
      cython_args: cython_args + [
        '--module-name', 'rforest._core.' + path.replace('/', '.') + suffix,
      ],
      c_args: c_args + flags,
      include_directories: 'rforest/_core/base',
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
