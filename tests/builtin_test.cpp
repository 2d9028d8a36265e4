// The kernels of a model other than its convolutions, on every backend, against plain C++.
#include <algorithm>
#include <bit>
#include <cmath>
#include <cstring>
#include <map>
#include <numeric>
#include <optional>
#include <set>

#include "amd/rig.hpp"
#include "core/elements.hpp"
#include "core/shape.hpp"
#include "ops/builtin/gather.hpp"
#include "ops/builtin/map.hpp"
#include "plan/plan.hpp"
#include "schedule/backends.hpp"
#include "schedule/registry.hpp"
#include "support/arrays.hpp"
#include "support/devices.hpp"

namespace sporkle::testing {
namespace {

using builtin::Chain;
using builtin::MapForm;

constexpr auto kArrayInput = MapForm::Input::Kind::array;
constexpr auto kScalarInput = MapForm::Input::Kind::scalar;
constexpr DType kChainDTypes[] = {DType::float32, DType::int8,    DType::uint16, DType::int64,
                                  DType::float16, DType::boolean, DType::uint32, DType::bfloat16,
                                  DType::int16,   DType::uint64,  DType::uint8,  DType::int32};

template <class T>
Array array_holding(const std::vector<T>& elements, DType dtype) {
  return Array(ArrayView(elements.data(), dtype, {std::ssize(elements)}));
}

// Each element's bits, and one pattern for every NaN.
std::vector<std::uint64_t> bit_patterns(const Array& array) {
  std::vector<std::uint64_t> patterns(static_cast<std::size_t>(array.size()));
  visit_dtype(array.dtype(), [&]<class T>(T) {
    const auto* next = static_cast<const T*>(array.data());
    for (std::uint64_t& pattern : patterns) {
      std::memcpy(&pattern, next, sizeof(T));
      if (std::isnan(static_cast<float>(*next++))) pattern = UINT64_MAX;
    }
  });
  return patterns;
}

// Around each width's ends, and where float32 must round a tie or just more than one.
std::vector<std::uint64_t> awkward_integers() {
  std::vector<std::uint64_t> numbers{0, 1, 2, 7, 100, 0x123456789abcdef1, (1 << 24) + 1};
  for (const int bits : {7, 8, 15, 16, 31, 32, 63})
    numbers.insert(numbers.end(), {(1ULL << bits) - 1, 1ULL << bits});
  for (const int bits : {31, 40, 62, 63}) {
    const std::uint64_t tie = (1ULL << bits) + (1ULL << (bits - 24));
    numbers.insert(numbers.end(), {tie, tie + 1});
  }
  for (const std::uint64_t number : std::vector(numbers)) numbers.push_back(-number);
  return numbers;
}

template <class T>
std::map<std::string_view, std::uint64_t> integer_functions(T a, T b) {
  const auto x = static_cast<std::uint64_t>(+a);
  const auto y = static_cast<std::uint64_t>(+b);
  const bool negates = std::cmp_equal(b, -1);  // Dividing the least number by it would trap.
  const auto rest = static_cast<T>(b == 0 || negates ? 0 : a % b);
  const auto quotient = static_cast<std::uint64_t>(b == 0 || negates ? 0 : a / b);
  const bool is_opposite = rest != 0 && std::cmp_less(rest, 0) != std::cmp_less(b, 0);
  return {{"add", x + y},
          {"subtract", x - y},
          {"multiply", x * y},
          {"divide", negates ? -x : quotient},
          {"remainder", rest},
          {"modulo", rest + (is_opposite ? y : 0)},
          {"minimum", std::min(a, b)},
          {"maximum", std::max(a, b)},
          {"negate", -x},
          {"abs", std::cmp_less(a, 0) ? -x : x},
          {"signum", std::cmp_less(a, 0) ? UINT64_MAX : a != 0},
          {"relu", std::max<T>(a, 0)},
          {"clip", std::min<T>(std::max(a, b), 100)},
          {"equal", a == b},
          {"differs", a != b},
          {"less", a < b},
          {"at_most", a <= b}};
}

std::vector<TestDevice> devices_and_amd() {
  std::vector<TestDevice> devices = test_devices();
  devices.push_back({"amd", "amd", {}});
  return devices;
}

class Builtin : public ::testing::TestWithParam<TestDevice> {
 protected:
  /// One operand of a map. Without strides, it is dense.
  struct Elements {
    ArrayView values;
    std::int64_t first = 0;
    Strides strides{};
  };

  hal::Adapter adapter() {
    if (GetParam().name == "amd") return rig_.emplace().adapter();
    hal::Options options{.threads = 3};
    for (const std::string& name : GetParam().disable)
      options.disabled.insert(hal::parse_feature(name));
    return registry_.emplace(schedule::all_backends(options), options).find(GetParam().name);
  }

  /// Runs one step, whose slots are the inputs and then the output.
  template <class Bind>
  Array run(const std::vector<ArrayView>& inputs, Array output, plan::Sizes sizes,
            const Bind& bind) {
    builtin::Frame frame(sizes);
    plan::Recipe recipe{.run = {bind(frame)}};
    if (const auto* const glsl = std::get_if<hal::GlslSource>(&recipe.run[0].source))
      shaders_.emplace(glsl->shader->text);
    std::move(frame).finish(recipe);
    std::vector<hal::Lease> buffers;
    plan::Operands operands;
    const auto upload = [&](const ArrayView& values) {
      buffers.push_back(
          runtime_.allocate(byte_count(values.shape(), values.dtype()), "an operand"));
      runtime_.write(*buffers.back(), values, values.dtype());
      operands.push_back(buffers.back().get());
    };
    std::ranges::for_each(inputs, upload);
    std::memset(output.data(), 0x5a, byte_count(output.shape(), output.dtype()));
    upload(output);
    plan::Plan plan(runtime_, std::move(recipe));
    plan.submit(operands);
    runtime_.read(*buffers.back(), output);
    if (plan.faults()) runtime_.faults().require_none(*plan.faults());
    return output;
  }

  /// The chain's inputs are the arrays, and then scalars of the output's dtype.
  Array map(const Chain& chain, const Shape& shape, const std::vector<Elements>& arrays,
            DType output, const std::vector<builtin::MapInput>& scalars = {}) {
    const Strides dense = dense_strides(shape);
    MapForm form{chain, {}, output};
    std::vector<builtin::MapInput> inputs;
    std::vector<ArrayView> values;
    for (const Elements& array : arrays) {
      form.inputs.push_back({kArrayInput, array.values.dtype()});
      inputs.emplace_back(builtin::Strided{{values.size()},
                                           array.values.size(),
                                           array.first,
                                           array.strides.empty() ? dense : array.strides});
      values.push_back(array.values);
    }
    form.inputs.insert(form.inputs.end(), scalars.size(), {kScalarInput, output});
    inputs.insert(inputs.end(), scalars.begin(), scalars.end());
    return run(values, Array(shape, output), plan::Sizes::parameters, [&](builtin::Frame& frame) {
      return builtin::MapKernel(library_, form)
          .bind(frame, shape, inputs, {{values.size()}, element_count(shape), 0, dense});
    });
  }

  Array gather(const Array& data, const Array& indices) {
    const Shape& shape = data.shape();
    const builtin::GatherKernel kernel(library_, "lookup", data.dtype(), indices.dtype());
    return run({data, indices}, Array({shape[0], indices.size(), shape[2]}, data.dtype()),
               plan::Sizes::parameters, [&](builtin::Frame& frame) {
                 return kernel.bind(frame, {shape[0], shape[1], shape[2]}, indices.size(), {0}, {1},
                                    {2});
               });
  }

  std::optional<schedule::Registry> registry_;
  std::optional<AmdRig> rig_;
  hal::Runtime runtime_{adapter()};
  builtin::Library library_{runtime_.capabilities()};
  std::set<std::string> shaders_;
};
INSTANTIATE_TEST_SUITE_P(, Builtin, ::testing::ValuesIn(devices_and_amd()),
                         ::testing::PrintToStringParamName());

// One chain has every function, and each takes a plane of the output, so that a dtype is one
// shader.
TEST_P(Builtin, IntegerArithmeticIsExactAndWraps) {
  const std::vector<std::pair<std::string_view, std::size_t>> functions{
      {"add", 2},    {"subtract", 2}, {"multiply", 2}, {"divide", 2}, {"remainder", 2},
      {"modulo", 2}, {"minimum", 2},  {"maximum", 2},  {"negate", 1}, {"abs", 1},
      {"signum", 1}, {"relu", 1},     {"clip", 3},     {"equal", 2},  {"differs", 2},
      {"less", 2},   {"at_most", 2}};
  Chain chain;
  std::vector<builtin::MapInput> scalars{std::int64_t{100}};
  std::vector<std::uint8_t> planes;
  Chain::Term result{false, 0};
  const auto link = [&](std::string_view function, std::vector<Chain::Term> terms) {
    chain.links.push_back({function, std::move(terms)});
    return Chain::Term{true, chain.links.size() - 1};
  };
  for (const auto& [function, arity] : functions) {
    std::vector<Chain::Term> terms{{false, 0}, {false, 1}, {false, 3}};
    terms.resize(arity);
    const Chain::Term is_its_plane = link("equal", {{false, 2}, {false, 3 + scalars.size()}});
    result = link("choose", {is_its_plane, link(function, terms), result});
    scalars.emplace_back(std::int64_t{std::ssize(planes)});
    planes.push_back(static_cast<std::uint8_t>(planes.size()));
  }
  for (const DType dtype : kChainDTypes) {
    if (dtype == DType::boolean) continue;
    visit_dtype(dtype, [&]<class T>(T) {
      if constexpr (std::is_integral_v<T>) {
        std::vector<T> numbers;
        for (const std::uint64_t each : awkward_integers()) numbers.push_back(static_cast<T>(each));
        std::ranges::sort(numbers);
        numbers.erase(std::unique(numbers.begin(), numbers.end()), numbers.end());
        const Array given = array_holding(numbers, dtype);
        const Array got = map(chain, {std::ssize(functions), given.size(), given.size()},
                              {{given, 0, {0, 1, 0}},
                               {given, 0, {0, 0, 1}},
                               {array_holding(planes, DType::uint8), 0, {1, 0, 0}}},
                              dtype, scalars);
        const auto* next = static_cast<const T*>(got.data());
        for (const T a : numbers) {
          for (const T b : numbers) {
            const auto wanted = integer_functions(a, b);
            for (std::size_t plane = 0; const auto& [function, arity] : functions)
              ASSERT_EQ(+next[plane++ * numbers.size() * numbers.size()],
                        +static_cast<T>(wanted.at(function)))
                  << to_string(dtype) << ' ' << function << ' ' << +a << ' ' << +b;
            ++next;
          }
        }
      }
    });
  }
}

// Reals that the target can hold once they are truncated, since ONNX leaves the rest open.
std::vector<float> reals_to_cast_to(DType to) {
  std::vector<float> reals{0, -0.0F, 0.5F, 1, 1.75F, 99.9F, 1 + 0x1p-8F, 1 + 0x3p-8F, 1 + 0x1p-11F};
  if (is_float(to) || to == DType::boolean)
    reals.insert(reals.end(), {kNan, -kInfinity, -2.5F, 7e4F, 3.4e38F});
  if (to >= DType::int8 && to <= DType::int64) reals.insert(reals.end(), {-0.9F, -1, -127.5F});
  if (to == DType::uint32) reals.push_back(4e9F);
  if (to == DType::int64) reals.insert(reals.end(), {3e9F, -0x1p32F, -5e12F, -0x1p63F});
  if (to == DType::uint64) reals.push_back(1.8e19F);
  return reals;
}

template <class From>
std::vector<From> elements_to_cast_to(DType to) {
  std::vector<From> elements;
  if constexpr (std::is_integral_v<From>) {
    for (const std::uint64_t each : awkward_integers()) elements.push_back(static_cast<From>(each));
  } else {
    for (const float real : reals_to_cast_to(to)) {
      const auto element = static_cast<From>(real);
      if (!std::isfinite(real) || std::isfinite(static_cast<float>(element)))
        elements.push_back(element);
    }
  }
  return elements;
}

template <class To, class From>
To cast_plainly(From x, DType from, DType to) {
  const auto real = static_cast<float>(x);
  if (from == DType::boolean || to == DType::boolean) return static_cast<To>(real != 0 ? 1.F : 0.F);
  if constexpr (std::is_integral_v<From> && std::is_integral_v<To>) return static_cast<To>(x);
  return static_cast<To>(real);
}

TEST_P(Builtin, CastsAreThoseOfOnnx) {
  constexpr std::size_t kCount = std::size(kChainDTypes);
  for (std::size_t pair = 0; pair < kCount * kCount; ++pair) {
    const DType from = kChainDTypes[pair % kCount];
    const DType to = kChainDTypes[(pair + (pair / kCount)) % kCount];
    // A GPU compiles a shader for each pair, so it has each dtype twice on either side.
    if (!library_.is_for_host() && pair / kCount != 3 && pair / kCount != 9) continue;
    visit_dtype(from, [&]<class From>(From) {
      visit_dtype(to, [&]<class To>(To) {
        const std::vector<From> given = elements_to_cast_to<From>(to);
        std::vector<To> wanted;
        wanted.reserve(given.size());
        for (const From x : given) wanted.push_back(cast_plainly<To>(x, from, to));
        EXPECT_EQ(bit_patterns(map({}, {std::ssize(given)}, {{array_holding(given, from)}}, to)),
                  bit_patterns(array_holding(wanted, to)))
            << to_string(from) << " to " << to_string(to);
      });
    });
  }
}

TEST_P(Builtin, AChainMayMixDTypes) {
  const Array mask = array_holding<std::uint8_t>({255, 0, 1, 1, 2}, DType::boolean);
  const Array ids = array_holding<std::int64_t>({300, 5, -7, (1LL << 40) + 3, 0}, DType::int64);
  const Array x = array_holding<float>({1, 2, kNan, -7.5F, 9}, DType::float32);
  // where(mask and ids and x != 9, float(uint8(ids)) + fmod(x, 4), -modulo(x, 4))
  const Chain chain{{{"cast", {{false, 1}}, DType::boolean},
                     {"minimum", {{false, 0}, {true, 0}}},
                     {"differs", {{false, 2}, {false, 3}}},
                     {"minimum", {{true, 1}, {true, 2}}},
                     {"cast", {{false, 1}}, DType::uint8},
                     {"remainder", {{false, 2}, {false, 4}}},
                     {"add", {{true, 4}, {true, 5}}},
                     {"modulo", {{false, 2}, {false, 4}}},
                     {"negate", {{true, 7}}},
                     {"choose", {{true, 3}, {true, 6}, {true, 8}}}}};
  EXPECT_THAT(floats(map(chain, {5}, {{mask}, {ids}, {x}}, DType::float32, {9.0F, 4.0F})),
              ::testing::ElementsAre(45, -2, ::testing::IsNan(), -0.5F, -1));
}

Array counting_bytes(const Shape& shape, DType dtype) {
  Array array(shape, dtype);
  const std::span bytes(static_cast<std::uint8_t*>(array.data()), byte_count(shape, dtype));
  for (std::size_t index = 0; index < bytes.size(); ++index)
    bytes[index] = static_cast<std::uint8_t>((index * 2654435761U) >> 13);
  return array;
}

TEST_P(Builtin, CopiesAndChainsFollowAnyStrides) {
  struct Case {
    Shape shape;
    std::int64_t first;
    Strides strides;
  };
  const Case cases[] = {{.shape = {3, 37, 150}, .first = 1, .strides = {5550, 1, 37}},
                        {.shape = {19, 5, 9}, .first = 0, .strides = {1, 171, 19}},
                        {.shape = {2, 3, 2500}, .first = 17000, .strides = {-8000, 0, -1}},
                        {.shape = {40, 33, 20}, .first = 3, .strides = {0, 0, 2}},
                        {.shape = {30, 41, 3}, .first = 0, .strides = {50, 1, 0}},
                        {.shape = {1, 4, 4500}, .first = 5, .strides = {0, 4500, 1}},
                        {.shape = {1, 1, 1}, .first = 9, .strides = {0, 0, 0}}};
  for (const auto& [shape, first, strides] : cases) {
    for (const DType dtype : {DType::int8, DType::bfloat16, DType::int32, DType::float64}) {
      SCOPED_TRACE(fmt::format("{} {} {}", to_string(dtype), shape, strides));
      const Array source = counting_bytes({19000}, dtype);
      const auto* const start = static_cast<const std::byte*>(source.data());
      const Array wanted(ArrayView(start + (first * size_of(dtype)), dtype, shape, strides));
      EXPECT_TRUE(bit_patterns(map({}, shape, {{source, first, strides}}, dtype)) ==
                  bit_patterns(wanted));
      if (dtype != DType::int32) continue;
      const Chain same{{{"equal", {{false, 0}, {false, 1}}}}};
      EXPECT_THAT(floats(map(same, shape, {{source, first, strides}, {wanted}}, DType::float32)),
                  ::testing::Each(1));
    }
  }
}

TEST_P(Builtin, GatherTakesRowsOfAnyDType) {
  const std::vector<std::int64_t> rows{4, 0, -1, -5, 2, 2};
  const std::vector<std::int32_t> narrow(rows.begin(), rows.end());
  for (const DType dtype : {DType::boolean, DType::float16, DType::float32, DType::int64}) {
    const Array indices = dtype == DType::float16 ? array_holding(narrow, DType::int32)
                                                  : array_holding(rows, DType::int64);
    for (const std::int64_t inner : {1, 131}) {
      const Array data = counting_bytes({2, 5, inner}, dtype);
      const std::vector<std::uint64_t> all = bit_patterns(data);
      std::vector<std::uint64_t> wanted;
      for (const std::int64_t outer : {0, 5}) {
        for (const std::int64_t row : rows)
          std::copy_n(all.begin() + ((outer + ((row + 5) % 5)) * inner), inner,
                      std::back_inserter(wanted));
      }
      EXPECT_EQ(bit_patterns(gather(data, indices)), wanted) << to_string(dtype) << ' ' << inner;
    }
  }
}

TEST_P(Builtin, GatherNamesItsNodeForAnIndexOutOfRange) {
  const Array data = counting_bytes({2, 5, 70}, DType::float32);
  const auto take = [&](const std::vector<std::int64_t>& rows) {
    return [this, &data, rows] { gather(data, array_holding(rows, DType::int64)); };
  };
  for (const std::int64_t row : std::vector<std::int64_t>{5, -6, INT32_MIN, 1LL << 32, INT64_MIN})
    EXPECT_THAT(
        take({0, row, 1}),
        throws(fmt::format("the node 'lookup': the index {} is out of range, which is from -5 to 4",
                           row)));
  EXPECT_THAT(take({7, 1, -9}), throws("the node 'lookup': several indices are out of range"));
}

TEST_P(Builtin, OneShaderServesEveryLengthWithTheBitsOfASpecialisedOne) {
  const builtin::ReduceKernel kernel(library_, {}, DType::float32, DType::float32,
                                     builtin::Trips::free);
  const auto sums = [&](std::int64_t length, plan::Sizes sizes) {
    return floats(
        run({random_array({3, length}, 1)}, Array({3}), sizes, [&](builtin::Frame& frame) {
          return kernel.bind(frame, {3, length, 1}, 1, 1, {0}, {0}, {0}, {1});
        }));
  };
  for (std::int64_t length = 1; length <= 20; ++length) {
    const std::vector<float> terms = floats(random_array({3, length}, 1));
    EXPECT_NEAR(sums(length, plan::Sizes::parameters)[0],
                std::accumulate(terms.begin(), terms.begin() + length, 0.0), 1e-5);
  }
  EXPECT_EQ(shaders_.size(), library_.is_for_host() ? 0 : 1);
  EXPECT_EQ(sums(13, plan::Sizes::constants), sums(13, plan::Sizes::parameters));
  EXPECT_EQ(shaders_.size(), library_.is_for_host() ? 0 : 2);
}

// Part `part` of a stage's row, whose correction is its centre's half.
double reduce_plainly(const builtin::Reduction& reduction, std::span<const float> row,
                      std::size_t part, std::size_t parts, double centre) {
  using enum builtin::Reduction::Term;
  double total = reduction.start();
  for (std::size_t index = part; index < row.size(); index += parts) {
    double term = row[index] - (reduction.term == plain ? 0 : centre);
    if (reduction.term == squared_deviation) term = std::pow(term - (centre / 2), 2);
    if (reduction.term == exponential) term = std::exp(term);
    const bool adds = reduction.combining == builtin::Reduction::Combining::sum;
    total = adds || std::isnan(term) ? total + term : std::max(total, term);
  }
  return total;
}

TEST_P(Builtin, RowsOfAnyLengthAreReduced) {
  using enum builtin::Reduction::Combining;
  using enum builtin::Reduction::Term;
  constexpr std::int64_t kRows = 21;
  const std::vector<float> centres = floats(random_array({kRows}, 3));
  std::vector<float> corrections = centres;
  for (float& correction : corrections) correction /= 2;
  for (const builtin::Reduction& reduction :
       std::vector<builtin::Reduction>{{sum, plain},
                                       {largest, plain},
                                       {sum, deviation},
                                       {sum, squared_deviation},
                                       {sum, exponential}}) {
    const builtin::ReduceKernel kernel(library_, reduction, DType::float32, DType::float32,
                                       builtin::Trips::free);
    for (const auto& division : std::vector<std::pair<std::int64_t, std::int64_t>>{
             {1, 1}, {17, 1}, {64, 1}, {130, 11}, {1000, 32}, {4096, 64}, {4097, 241}}) {
      const std::int64_t length = division.first;
      const std::int64_t parts = division.second;
      std::vector<float> x = floats(random_array({kRows, length}, 4));
      x[3 * length] = kNan;
      const auto bind = [&](builtin::Frame& frame) {
        return kernel.bind(frame, {kRows, length, 1}, parts, 2, {0}, {1}, {2}, {3});
      };
      const std::vector<float> got =
          floats(run({{x, {kRows, length}}, {centres, {kRows}}, {corrections, {kRows}}},
                     Array({kRows, parts}), plan::Sizes::parameters, bind));
      for (std::int64_t index = 0; index < kRows * parts; ++index) {
        const std::int64_t row = index / parts;
        const double wanted = reduce_plainly(reduction, std::span(x).subspan(row * length, length),
                                             index % parts, parts, centres[row]) /
                              2;
        ASSERT_THAT(got[index],
                    ::testing::NanSensitiveFloatNear(wanted, 1e-5 * std::fmax(1, std::abs(wanted))))
            << length << ' ' << index;
      }
    }
  }
}

// Over every exponent, with the results that are subnormal, infinite or NaN.
TEST_P(Builtin, TheCpusOwnMathematicsIsWithinAFewUnitsInTheLastPlace) {
  if (!library_.is_for_host()) GTEST_SKIP() << "a GPU has the kernel language's";
  std::vector<float> x{kInfinity, -kInfinity, 88.72F, 88.73F, -103.9F, -0.0F};
  for (std::uint64_t bits = 0; bits <= UINT32_MAX; bits += 40009)
    x.push_back(std::bit_cast<float>(static_cast<std::uint32_t>(bits)));
  const std::pair<std::string_view, double (*)(double)> functions[] = {
      {"exp", std::exp},
      {"tanh", std::tanh},
      {"erf", std::erf},
      {"gelu", [](double a) {
         return 0.5 * a * std::erfc(-std::sqrt(0.5F) * static_cast<float>(a) * 1.0);
       }}};
  for (const auto& [name, function] : functions) {
    const std::vector<float> got = floats(
        map({{{name, {{false, 0}}}}}, {std::ssize(x)}, {{{x, {std::ssize(x)}}}}, DType::float32));
    for (std::size_t index = 0; index < x.size(); ++index) {
      const auto wanted = static_cast<float>(function(x[index]));
      const float bound = std::isfinite(wanted) ? (6e-7F * std::abs(wanted)) + 3e-44F : 0;
      if (std::abs(got[index] - wanted) <= bound) continue;
      ASSERT_THAT(got[index], ::testing::NanSensitiveFloatNear(wanted, bound))
          << name << ' ' << x[index];
    }
  }
}

TEST_P(Builtin, AnOperandMayBeginInsideItsBuffer) {
  constexpr std::int64_t kSkipped = hal::kBufferGrain / sizeof(float);
  const Array given = random_array({kSkipped + 3}, 2);
  const Shape shape{3};
  const Strides dense{1};
  const builtin::MapKernel copy(library_, {{}, {{kArrayInput, DType::float32}}, DType::float32});
  const Array got = run({given}, Array(shape), plan::Sizes::constants, [&](builtin::Frame& frame) {
    const builtin::MapInput inputs[] = {builtin::Strided{{0, hal::kBufferGrain}, 3, 0, dense}};
    return copy.bind(frame, shape, inputs, {{1}, 3, 0, dense});
  });
  const std::vector<float> all = floats(given);
  EXPECT_EQ(floats(got), std::vector(all.begin() + kSkipped, all.end()));
}

}  // namespace
}  // namespace sporkle::testing
