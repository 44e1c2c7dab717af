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
  # Scratch memory is reused as more than one type.
  '-fno-strict-aliasing',
)
if get_option('one_lane')
  c_args += '-DRFOREST_ONE_LANE'
endif

# Each hot module is built once per entry: its name's suffix, and its compiler flags.
builds = {'': []}
avx2_args = ['-mavx2', '-mbmi', '-mbmi2']
can_use_avx2 = host_machine.cpu_family() == 'x86_64' and cc.get_argument_syntax() == 'gcc'
if can_use_avx2 and get_option('avx2')
  builds += {'_avx2': avx2_args}
endif

modules = {
  'builder': builds,
  'ranks': builds,
  'walk': builds,
  'cpu': {'': []},
  'crowns': {'': []},
  'draws': {'': []},
  'layout': {'': []},
  'neighbours': {'': []},
  'quantiles': {'': []},
  'topology': {'': []},
}

foreach name, variants : modules
  foreach suffix, flags : variants
    py.extension_module(
      name + suffix,
      'rforest/_core' / name + '.pyx',
      cython_args: cython_args + ['--module-name', 'rforest._core.' + name + suffix],
      c_args: c_args + flags,
      include_directories: 'rforest/_core',
      dependencies: libm,
      subdir: 'rforest/_core',
      install: true,
    )
  endforeach
endforeach

install_subdir('rforest', install_dir: py.get_install_dir(), install_tag: 'python-runtime')
