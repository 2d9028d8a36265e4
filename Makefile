# A thin front for CMake; scripts/with installs what each step needs.
.PHONY: all configure demo everything test test-all test-arm test-drivers test-emulator test-gpu test-limits \
  test-load test-memory test-models test-random test-threads test-wheel fuzz wheel lint format compare install clean distclean
.NOTPARALLEL:

PYTEST = sh -c '"$$SPORKLE_TEST_PYTHON" -m pytest "$$@"'

all: configure
	scripts/with build cmake --build --preset release --target sporkle_cli

configure:
	@scripts/with build sh -c 'test -f build/build.ninja || cmake --preset release'

demo: all
	build/bin/sporkle demo

everything: configure
	scripts/with build,test sh -c 'cmake --preset release --log-level=WARNING \
	  -DSPORKLE_PYTHON=ON -DPython_EXECUTABLE="$$SPORKLE_TEST_PYTHON"'
	scripts/with build cmake --build --preset release

# On software GPUs, so that every machine tests every backend. They compile slowly, so `test` leaves
# out most of what OpenGL would only repeat, and the longest sweeps of tiles.
SHADER_SUITES = Attention|Builtin|ConvCase|ConvProperty|ManySizes|Matmul|Summation
REPEATS = ($(SHADER_SUITES))\..*/opengl|(Gemm|Models|Shapes)\..*/opengl_baseline
TILE_SWEEPS = EveryTileShape|EveryMatrixWindowTile|OnAFirstLayer|TilesOfEveryWidth
SWEEPS = ($(TILE_SWEEPS)).*/vulkan$$|(ALaterSize|ManySizes|Summation).*/vulkan_baseline
test: CTEST_SAMPLE = --exclude-regex '$(REPEATS)|$(SWEEPS)'
test: PYTEST_SAMPLE = --sample
test test-all: everything
	scripts/with build,software-gpus ctest --test-dir build --output-on-failure --parallel $$(nproc) $(CTEST_SAMPLE)
	scripts/with build,software-gpus $(PYTEST) pytest --numprocesses=$$(($$(nproc) + 1)) --maxprocesses=4 \
	  --dist=loadfile $(PYTEST_SAMPLE)

# The same tests on this machine's own drivers.
test-gpu: everything
	scripts/with build,test ctest --test-dir build --output-on-failure
	build/bin/sporkle_tests --gtest_also_run_disabled_tests --gtest_filter='*FullSize*'
	scripts/with build,test $(PYTEST)

# Real models against ONNX Runtime. Its first run downloads PyTorch and the models, into .env/.
GPUS ?= software-gpus
DEVICES ?= cpu,vulkan
test-models: everything
	scripts/with build,$(GPUS),exporters env ORT_DISABLE_TELEMETRY=1 $(PYTEST) pytest \
	  tests/models/check_models.py --devices $(DEVICES) -k "$(ONLY)"

# The AMD backend's real code, on the emulator in the checkout of tinygrad that TINYGRAD names.
test-emulator: everything
	scripts/with build,test env LD_PRELOAD=$(CURDIR)/build/tests/amd/libsporkle_preload.so \
	  $(PYTEST) pytest tests/amd/check_emulator.py

# These two, and test-models, take GPUS=test for this machine's own drivers.
test-random: everything
	RC_PARAMS="seed=1 max_success=10000" scripts/with build,$(GPUS) build/bin/sporkle_tests \
	  --gtest_filter='ConvProperty.AnyCandidate*'

test-load: everything
	scripts/with build,$(GPUS) env -u VK_INSTANCE_LAYERS build/bin/sporkle_tests \
	  --gtest_also_run_disabled_tests --gtest_filter='MixedLoad.*'

# Compiles for other GPUs with Mesa's drivers, which need no card, and then tests on SwiftShader.
# ARGS narrows the first part, as in ARGS="--chips iris-xe --suites resnet50".
test-drivers: configure
	scripts/with build cmake --build --preset release --target count_spills sporkle_tests
	scripts/with build,exporters,drivers python tests/drivers/check_drivers.py $(ARGS)
	scripts/with build,test,drivers env VK_DRIVER_FILES=$(CURDIR)/.env/drivers/swiftshader/vk_swiftshader_icd.json \
	  ctest --test-dir build --output-on-failure --parallel $$(nproc) --no-tests=error --tests-regex '[vV]ulkan'

test-limits: all
	scripts/with build,test sh -c '"$$SPORKLE_TEST_PYTHON" bench/limits.py'

test-arm:
	scripts/with cross scripts/test-arm

# A driver stays loaded, or what only its globals point to would seem leaked.
test-memory:
	scripts/with build cmake --preset asan
	scripts/with build cmake --build --preset asan --target sporkle_tests
	VK_LOADER_DISABLE_DYNAMIC_LIBRARY_UNLOADING=1 LSAN_OPTIONS=suppressions=$(CURDIR)/tests/lsan.supp \
	  scripts/with build,software-gpus \
	  ctest --test-dir build-asan --output-on-failure --parallel $$(nproc)

# Mesa is not built for ThreadSanitizer, so only what it reports of Sporkle's own code counts.
test-threads:
	scripts/with build cmake --preset tsan
	scripts/with build cmake --build --preset tsan --target sporkle_tests
	TSAN_OPTIONS="halt_on_error=1 suppressions=$(CURDIR)/tests/tsan.supp" scripts/with software-gpus \
	  build-tsan/bin/sporkle_tests --gtest_filter='*Stream*:Juggling*:Sequence*:Piecewise*:*Thread*:UserKernel.*'

SECONDS ?= 600
PARSERS ?= arrays cache dumps kernels models shaders subgraphs suites tuning
fuzz: everything
	scripts/with build,test,lint scripts/fuzz $(SECONDS) $(PARSERS)

PREFIX ?= /usr/local
install: all
	scripts/with build cmake --build --preset release --target sporkle_shared
	scripts/with build cmake --install build --prefix "$(PREFIX)"

wheel:
	rm -rf dist
	scripts/with test sh -c '"$$SPORKLE_TEST_PYTHON" -m pip wheel --no-deps --wheel-dir dist \
	  --config-settings build-dir=build-wheel .'

# Installs the wheel, and the latest commit, into new virtual environments.
test-wheel: wheel
	scripts/with software-gpus $(PYTEST) pytest tests/packaging/check_wheel.py

lint:
	scripts/with build,test,peers,lint scripts/lint

format:
	scripts/with lint scripts/lint --fix

compare:
	scripts/with build,peers cmake --preset release -DSPORKLE_PEERS=ON
	scripts/with build,peers cmake --build --preset release \
	  --target compare_onednn compare_auto compare_launch compare_stream time_calls
	build/bin/compare_onednn bench/suites/resnet50.json

clean:
	rm -rf build build-arm build-asan build-fuzz build-tsan build-wheel dist

distclean: clean
	rm -rf .env
