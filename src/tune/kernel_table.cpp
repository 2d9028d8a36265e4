#include "tune/kernel_table.hpp"

#include <algorithm>
#include <atomic>
#include <map>
#include <optional>
#include <span>
#include <utility>

#include "core/error.hpp"
#include "core/thread_pool.hpp"
#include "tune/bucket.hpp"
#include "tune/selection.hpp"

namespace sporkle::tuning {

// What the table knows of the operations of one form.
class KernelTable::Form {
 public:
  using Decided = std::shared_ptr<const Decision>;

  Form(Tuner& tuner, std::string_view algorithm, const plan::Operation& first, plan::Sizes sizes)
      : tuner_(tuner),
        device_(tuner.bench().runtime.capabilities()),
        algorithm_(algorithm),
        first_{first.scaled(1), choose_exactly(first, sizes)->candidate} {}

  [[nodiscard]] bool serves(const plan::Operation& operation) const {
    return operation.has_form_of(*first_.operation);
  }

  /// The tuner's own choice for one problem, and how it was first bound.
  struct Exact {
    std::string key;
    Decided decision;
    plan::Sizes sizes;
  };

  // Problems of equal extents may still differ, as in their padding.
  [[nodiscard]] const Exact* find_exact(const plan::Operation& operation) const {
    const auto [first, end] = exact_.equal_range(operation.extents());
    if (first == end) return nullptr;
    const std::string key = operation.key();
    const auto found =
        std::find_if(first, end, [&](const auto& each) { return each.second.key == key; });
    return found != end ? &found->second : nullptr;
  }

  Decided decide(const plan::Operation& operation, plan::Sizes sizes) {
    if (!kernels_ && sizes == plan::Sizes::constants) return choose_exactly(operation, sizes);
    const Tuner::Tuned tuned = tuner_.how_tuned(operation, algorithm_);
    if (tuned == Tuner::Tuned::exactly) return choose_exactly(operation, sizes);
    if (!kernels_) prepare(operation);

    const Bucket bucket = bucket_of(operation.extents());
    if (tuned == Tuner::Tuned::in_its_bucket) {
      if (Decided decision = from_tuned(operation, bucket)) return decision;
    }
    if (!is_native()) return pick(operation);
    // Native code has no shaders to keep to, so picking is a search. Its blockings adapt instead.
    Decided& decision = by_bucket_[bucket];
    if (!decision) decision = pick(operation);
    return decision;
  }

  // Null unless `decide` would pick among the kernels.
  Decided decide_quickly(const plan::Operation& operation) {
    if (!kernels_ || tuner_.how_tuned(operation, algorithm_) != Tuner::Tuned::no) return nullptr;
    Decided* const kept = is_native() ? &by_bucket_[bucket_of(operation.extents())] : nullptr;
    if (kept != nullptr && *kept) return *kept;
    std::optional<plan::Candidate> best = fastest_kernel(operation);
    if (!best) return nullptr;
    if (kept != nullptr) return *kept = described(*std::move(best));
    return described(*std::move(best));
  }

  Decided choose_exactly(const plan::Operation& operation, plan::Sizes sizes) {
    const auto decision = std::make_shared<Decision>(tuner_.choose(operation, algorithm_, sizes));
    exact_.emplace(operation.extents(), Exact{operation.key(), decision, sizes});
    return decision;
  }

 private:
  [[nodiscard]] bool is_native() const { return device_.code == hal::Code::native; }

  // A selection leaves out the kernels that have proved wrong.
  std::vector<Example> select_sound(const plan::Operation& operation, const SpillRecord& record) {
    std::vector<Example> selected;
    do {
      selected = select_kernels(tuner_, first_, operation, algorithm_, record);
    } while (!is_native() && !are_sound(selected));
    return selected;
  }

  // It leaves out those that spill too, as long as there are others.
  void prepare(const plan::Operation& operation) {
    SpillRecord record(tuner_.bench().runtime, plan::Sizes::parameters);
    const auto spills = [&](const Example& example) {
      return record.spills(*example.operation, example.candidate).has_value();
    };
    std::vector<Example> selected = select_sound(operation, record);
    for (int tries = 1;
         tries < SpillRecord::kMostTries && std::ranges::count_if(selected, spills) > 0; ++tries) {
      std::vector<Example> leaner = select_sound(operation, record);
      if (leaner.empty()) break;
      selected = std::move(leaner);
    }
    Candidates& kernels = kernels_.emplace();
    for (Example& example : selected) kernels.push_back(std::move(example.candidate));
  }

  // Compiles and checks them side by side, on threads of their own: the caller may be one of a
  // pool's. A pass that the disk remembers compiles nothing, so the shaders are asked for too.
  bool are_sound(const std::vector<Example>& examples) {
    const auto is_sound = [this](const Example& example) {
      const auto& [operation, candidate] = example;
      if (!tuner_.vetting().fault({*operation, candidate, plan::Sizes::parameters}).empty())
        return false;
      for (const plan::Step& step :
           operation->recipe(candidate, device_, plan::Sizes::parameters).run)
        tuner_.bench().runtime.compile(step.source);
      return true;
    };
    std::atomic<bool> are_all = true;
    ThreadPool threads(std::max(static_cast<int>(examples.size()), 1));
    threads.run(std::ssize(examples), [&](std::int64_t index, int /*thread*/) {
      if (!is_sound(examples[static_cast<std::size_t>(index)])) are_all = false;
    });
    return are_all;
  }

  Decided from_tuned(const plan::Operation& operation, const Bucket& bucket) {
    Decided& tuned = tuned_[bucket];
    if (!tuned) tuned = std::make_shared<Decision>(tuner_.foresee(operation, algorithm_));
    if (!tuned->explanation.tuned) return nullptr;
    if (is_native()) return tuned;
    // A GPU keeps the measured shader, and fits its splits to the size.
    std::optional<plan::Candidate> fitted = operation.fit(tuned->candidate, device_);
    if (!fitted) return nullptr;
    Decision decision{*std::move(fitted), tuned->explanation};
    decision.explanation.choice = decision.candidate.describe();
    return std::make_shared<Decision>(std::move(decision));
  }

  Decided pick(const plan::Operation& operation) {
    std::optional<plan::Candidate> best = fastest_kernel(operation);
    // The first that fits, so that a later spare changes nothing for an earlier size.
    for (auto spare = spares_.begin(); !best && spare != spares_.end(); ++spare)
      best = operation.fit(*spare, device_);
    if (!best) best = spares_.emplace_back(spare_for(operation));
    return described(*std::move(best));
  }

  Decided described(plan::Candidate best) {
    const auto known = std::ranges::find_if(
        picked_, [&](const Decided& decision) { return decision->candidate.is(best); });
    if (known != picked_.end()) return *known;
    Explanation explanation{tuner_.bench().runtime.info().id,
                            best.describe(),
                            algorithm_.empty()
                                ? "it has the least predicted time of the layer's size-free kernels"
                                : "it was asked for by name",
                            {}};
    return picked_.emplace_back(
        std::make_shared<Decision>(Decision{std::move(best), std::move(explanation)}));
  }

  [[nodiscard]] std::optional<plan::Candidate> fastest_kernel(
      const plan::Operation& operation) const {
    std::optional<plan::Candidate> best;
    for (const plan::Candidate& kernel : engaged(kernels_)) {
      std::optional<plan::Candidate> fitted = operation.fit(kernel, device_);
      if (fitted && (!best || fitted->predicted_seconds < best->predicted_seconds))
        best = std::move(fitted);
    }
    return best;
  }

  // For a size that none of the kernels can run. It keeps their packing if it can.
  plan::Candidate spare_for(const plan::Operation& operation) {
    for (const plan::Candidate& kernel : engaged(kernels_)) {
      Candidates relatives = operation.relatives(kernel, device_);
      if (relatives.empty()) continue;
      pass_over_spills(tuner_.bench().runtime, operation, plan::Sizes::parameters, relatives);
      return relatives.front();
    }
    return choose_exactly(operation, plan::Sizes::parameters)->candidate;
  }

  Tuner& tuner_;
  const hal::Capabilities& device_;
  std::string_view algorithm_;
  std::multimap<plan::Extents, Exact> exact_;
  Example first_;
  std::optional<Candidates> kernels_;
  Candidates spares_;
  std::vector<Decided> picked_;  // So that each is described only once.
  std::map<Bucket, Decided> by_bucket_;
  std::map<Bucket, Decided> tuned_;
};

KernelTable::KernelTable(Tuner& tuner, std::string algorithm)
    : tuner_(tuner), algorithm_(std::move(algorithm)) {}

KernelTable::~KernelTable() = default;

KernelTable::Form* KernelTable::form_of(const plan::Operation& operation) const {
  const auto found =
      std::ranges::find_if(forms_, [&](const auto& form) { return form->serves(operation); });
  return found != forms_.end() ? found->get() : nullptr;
}

KernelTable::Entry KernelTable::bind(const plan::Operation& operation, plan::Sizes sizes) {
  std::unique_lock lock(mutex_);
  Form* known = form_of(operation);
  if (known == nullptr)
    known = forms_.emplace_back(std::make_unique<Form>(tuner_, algorithm_, operation, sizes)).get();
  Form& form = *known;
  const Form::Exact* const exact = form.find_exact(operation);
  Entry entry{exact != nullptr ? exact->decision : form.decide(operation, sizes), {}};
  // A model's layer may keep its first size when others change, and has its shader already.
  if (exact != nullptr && exact->sizes == plan::Sizes::constants) sizes = plan::Sizes::constants;
  // A driver may get either form of a kernel wrong, and the other right.
  Vetting& vetting = tuner_.vetting();
  const auto kernel = [&](plan::Sizes kind) {
    return Kernel{operation, entry.decision->candidate, kind};
  };
  std::function<bool()> check;
  if (sizes == plan::Sizes::constants && !vetting.has_set_aside(kernel(sizes))) {
    check = vetting.put_off(kernel(sizes));
  } else if (vetting.fault(kernel(plan::Sizes::parameters)).empty()) {
    sizes = plan::Sizes::parameters;
  } else {
    sizes = plan::Sizes::constants;
    if (!vetting.fault(kernel(sizes)).empty())
      entry.decision = form.choose_exactly(operation, sizes);
  }
  lock.unlock();
  entry.recipe =
      operation.recipe(entry.decision->candidate, tuner_.bench().runtime.capabilities(), sizes);
  if (check) entry.recipe.checks.push_back(std::move(check));
  return entry;
}

std::optional<KernelTable::Entry> KernelTable::bind_if_quick(const plan::Operation& operation) {
  std::unique_lock lock(mutex_);
  Form* const form = form_of(operation);
  if (form == nullptr) return std::nullopt;
  const Form::Exact* const exact = form->find_exact(operation);
  if (exact != nullptr && exact->sizes != plan::Sizes::constants) return std::nullopt;
  Entry entry{exact != nullptr ? exact->decision : form->decide_quickly(operation), {}};
  if (!entry.decision) return std::nullopt;
  const plan::Sizes sizes = exact != nullptr ? plan::Sizes::constants : plan::Sizes::parameters;
  lock.unlock();
  entry.recipe =
      operation.recipe(entry.decision->candidate, tuner_.bench().runtime.capabilities(), sizes);
  return entry;
}

void KernelTable::forget() {
  const std::scoped_lock lock(mutex_);
  forms_.clear();
}

}  // namespace sporkle::tuning
