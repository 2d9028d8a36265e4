# A thin front for CMake; scripts/with installs what each step needs.
.PHONY: all demo test test-gpu test-threads lint format compare clean distclean configure
.NOTPARALLEL:

PYTEST = sh -c '"$$SPORKLE_TEST_PYTHON" -m pytest'

all: configure
	scripts/with build cmake --build --preset release --target sporkle_cli

configure:
	@scripts/with build sh -c 'test -f build/build.ninja || cmake --preset release'

demo: all
	build/bin/sporkle demo

# On software GPUs, so that every machine tests every backend.
test: configure
	scripts/with build cmake --build --preset release
	scripts/with build,software-gpus ctest --test-dir build --output-on-failure --parallel $$(nproc)
	scripts/with software-gpus $(PYTEST)

# The same tests on this machine's own drivers.
test-gpu: configure
	scripts/with build cmake --build --preset release
	scripts/with build ctest --test-dir build --output-on-failure
	scripts/with test $(PYTEST)

# Mesa is not built for ThreadSanitizer, so only what it reports of Sporkle's own code counts.
test-threads:
	scripts/with build cmake --preset tsan
	scripts/with build cmake --build --preset tsan --target sporkle_tests
	TSAN_OPTIONS="halt_on_error=1 suppressions=$(CURDIR)/tests/tsan.supp" scripts/with software-gpus \
	  build-tsan/bin/sporkle_tests --gtest_filter='*Stream*:Juggling*:Sequence*:Piecewise*:*Thread*'

lint:
	scripts/with build,peers,lint scripts/lint

format:
	scripts/with lint scripts/lint --fix

compare:
	scripts/with build,peers cmake --preset release -DSPORKLE_PEERS=ON
	scripts/with build,peers cmake --build --preset release \
	  --target compare_onednn compare_auto compare_launch compare_stream
	build/bin/compare_onednn bench/suites/resnet50.json

clean:
	rm -rf build

distclean: clean
	rm -rf .env
