#include "runtime/model/prepared_model.hpp"

#include <algorithm>
#include <atomic>
#include <functional>
#include <numeric>
#include <ranges>
#include <utility>

#include "core/error.hpp"
#include "core/math.hpp"
#include "core/shape.hpp"
#include "os/memory.hpp"
#include "runtime/model/builtin_checks.hpp"
#include "runtime/model/task_kernels.hpp"

namespace sporkle::model {
namespace {

using Entry = tuning::KernelTable::Entry;

constexpr std::size_t kSchedulesKept = 8;

// As `about`, but it spells the subject only for an error.
template <class Action>
void about_task(const Task& task, const Action& action) {
  try {
    action();
  } catch (const Error& error) {
    rethrow_about(error, fmt::format("the node '{}'", task.name));
  }
}

// On threads of its own, since the work may use the context's.
template <class Work>
void share_among(int threads, std::size_t count, const Work& work) {
  if (threads <= 1 || count <= 1) {
    for (std::size_t index = 0; index < count; ++index) work(index);
    return;
  }
  ThreadPool pool(threads);
  pool.run(static_cast<std::int64_t>(count),
           [&](std::int64_t index, int /*thread*/) { work(static_cast<std::size_t>(index)); });
}

}  // namespace

/// One schedule's kernels, and the weights that they read.
class PreparedModel::PreparedSchedule {
 public:
  PreparedSchedule(PreparedModel& model, std::shared_ptr<const Schedule> schedule)
      : model_(model),
        runtime_(model.tuner_.bench().runtime),
        schedule_(std::move(schedule)),
        tables_(schedule_->layers.size()),
        constants_(schedule_->storages.size()),
        forms_(schedule_->tasks.size()),
        last_tasks_(schedule_->layers.size()) {
    for (const Task& task : schedule_->tasks) {
      if (task.layer() != nullptr) last_tasks_[task.layer()->number] = &task;
      about_task(task, [&] {
        kernels_.push_back(prepare_task(*schedule_, task, model.library_));
        upload_inputs(task);
      });
    }
  }

  plan::Recipe bind(const SizeValues& sizes, plan::Sizes kind, Report* report) {
    builtin::Trials& trials = model_.library_.trials();
    while (true) {
      plan::Recipe recipe = bind_unchecked(sizes, kind, report);
      run_trials(trials, recipe.run, model_.tuner_.bench());
      if (failures_avoided_ == trials.failed.size()) return recipe;
      for (std::size_t task = 0; task < kernels_.size(); ++task)
        kernels_[task] = prepare_task(*schedule_, schedule_->tasks[task], model_.library_);
      failures_avoided_ = trials.failed.size();
    }
  }

 private:
  plan::Recipe bind_unchecked(const SizeValues& sizes, plan::Sizes kind, Report* report) {
    std::vector<Entry> entries = bind_layers(sizes, kind);
    add_forms(entries);

    plan::Recipe recipe;
    recipe.run.reserve(2 * kernels_.size());
    for (Entry& entry : entries)
      std::ranges::move(entry.recipe.checks, std::back_inserter(recipe.checks));
    MemoryMap memory(*schedule_, sizes, constants_, runtime_, recipe);
    const std::size_t activation_bytes =
        std::reduce(recipe.arena_bytes.begin(), recipe.arena_bytes.end());
    const builtin::Operand repacked = room_for_repacking(entries, memory);
    builtin::Frame frame(kind);
    if (report != nullptr) *report = {{runtime_.info().id, {}}, {}};
    for (std::size_t index = 0; index < kernels_.size(); ++index) {
      const Task& task = schedule_->tasks[index];
      Entry* const entry = task.layer() != nullptr ? &entries[task.layer()->number] : nullptr;
      const std::size_t before = recipe.run.size();
      if (entry != nullptr) {
        add_layer(index, entry->recipe, repacked, memory, recipe);
      } else {
        about_task(task, [&] { kernels_[index]({sizes, memory, frame, recipe}); });
      }
      if (report != nullptr)
        explain(task, entry, sizes, std::span(recipe.run).subspan(before), *report);
    }
    std::move(frame).finish(recipe);
    memory.append_tables();
    memory.set_extents();
    if (report != nullptr) {
      ModelExplanation& whole = report->explanation;
      whole.activation_bytes = activation_bytes;
      whole.live_bytes = schedule_->live_bytes(sizes);
      whole.scratch_bytes = std::reduce(recipe.scratch_bytes.begin(), recipe.scratch_bytes.end());
    }
    return recipe;
  }

  /// A convolution's constant weights as one recipe reads them: packed, or else plain.
  struct Form {
    std::string packing;
    Weights::Buffer packed{};
    std::array<Weights::Buffer, 2> plain{};  ///< The filters and the bias, if the run reads them.
  };

  [[nodiscard]] const std::optional<Constant>& constant_in(const View& view) const {
    return schedule_->storages[view.storage].constant;
  }

  static const conv::Problem* convolution_of(const Task& task) {
    const auto* const work =
        task.layer() != nullptr ? std::get_if<Task::Convolving>(&task.layer()->problem) : nullptr;
    return work != nullptr ? &work->form : nullptr;
  }

  // A convolution's filters and bias wait for its recipe.
  void upload_inputs(const Task& task) {
    for (std::size_t slot = 0; slot < task.inputs.size(); ++slot) {
      const View& view = task.inputs[slot];
      const bool waits =
          convolution_of(task) != nullptr && (slot == conv::kWeights || slot == conv::kBias);
      const std::optional<Constant>& values = constant_in(view);
      if (values && !waits && !takes_by_value(*schedule_, task, view) && !constants_[view.storage])
        constants_[view.storage] = model_.weights_.plain(*values, values->dtype());
    }
  }

  // A table chooses and compiles when it first meets each kind of sizes, and is quick afterwards.
  std::vector<Entry> bind_layers(const SizeValues& sizes, plan::Sizes kind) {
    const std::vector<std::size_t>& layers = schedule_->layers;
    std::vector<std::unique_ptr<plan::Operation>> operations;
    operations.reserve(layers.size());
    for (std::size_t layer = 0; layer < layers.size(); ++layer) {
      const Task& task = schedule_->tasks[layers[layer]];
      const plan::Operation& operation =
          *operations.emplace_back(operation_of(task.layer()->at(sizes)));
      if (tables_[layer] != nullptr) continue;
      tables_[layer] = &model_.tables_.try_emplace(task.name + operation.form(), model_.tuner_, "")
                            .first->second;
    }
    const int cores = model_.tuner_.bench().threads->size();
    if (!has_bound_ && kind == plan::Sizes::constants) {
      std::vector<const plan::Operation*> all(operations.size());
      std::ranges::transform(operations, all.begin(), [](const auto& each) { return each.get(); });
      ThreadPool threads(cores);
      model_.tuner_.prepare(all, threads);
    }
    const bool is_slow = !(kind == plan::Sizes::parameters ? has_bound_free_ : has_bound_);
    std::vector<Entry> entries(layers.size());
    if (!is_slow && kind == plan::Sizes::parameters) bind_side_by_side(operations, entries);
    share_among(is_slow ? cores : 1, layers.size(), [&](std::size_t layer) {
      if (entries[layer].decision) return;
      about_task(schedule_->tasks[layers[layer]],
                 [&] { entries[layer] = tables_[layer]->bind(*operations[layer], kind); });
    });
    has_bound_ = true;
    has_bound_free_ |= kind == plan::Sizes::parameters;
    return entries;
  }

  // The device idles while a new size is bound, and most of that time goes to the layers. The
  // host's threads share those that are quick, and leave the others' entries empty.
  void bind_side_by_side(const std::vector<std::unique_ptr<plan::Operation>>& operations,
                         std::vector<Entry>& entries) const {
    constexpr std::size_t kFewestLayers = 32;  // Fewer take no longer than waking the threads.
    if (entries.size() < kFewestLayers) return;
    const auto bind_layer = [&](std::int64_t index, int /*thread*/) {
      const auto layer = static_cast<std::size_t>(index);
      if (auto entry = tables_[layer]->bind_if_quick(*operations[layer]))
        entries[layer] = *std::move(entry);
    };
    model_.tuner_.bench().threads->run_without_waiting(std::ssize(entries), std::cref(bind_layer));
  }

  [[nodiscard]] const Form* find_form(std::size_t task, const plan::Recipe& recipe) const {
    const auto found = std::ranges::find(forms_[task], recipe.packing, &Form::packing);
    return found != forms_[task].end() ? &*found : nullptr;
  }

  Form make_form(const Task& task, const plan::Recipe& recipe) {
    const conv::Problem& problem = *convolution_of(task);
    const std::optional<Constant>& filters = constant_in(task.inputs[conv::kWeights]);
    const std::optional<Constant>& bias = constant_in(task.inputs[conv::kBias]);
    Weights& weights = model_.weights_;
    Form form{recipe.packing};
    if (filters && bias && !recipe.pack.empty())
      form.packed = weights.packed(*filters, *bias, problem.weight_dtype, problem.groups, recipe);
    const auto is_read = [&](plan::Slot slot) {
      return !form.packed || std::ranges::any_of(recipe.run, [&](const plan::Step& step) {
        return std::ranges::count(step.bindings, slot) > 0;
      });
    };
    if (filters && is_read(conv::kWeights))
      form.plain[0] = weights.plain(*filters, problem.weight_dtype);
    if (bias) form.plain[1] = weights.plain(*bias, bias->dtype());
    return form;
  }

  // Packs side by side, on as many threads as keep the unpacked copies small.
  void add_forms(const std::vector<Entry>& entries) {
    constexpr std::size_t kMostUnpackedBytes = 64 * kMiB;
    constexpr std::size_t kBytesBetweenTrims = 64 * kMiB;
    const auto recipe_of = [&](std::size_t task) -> const plan::Recipe& {
      return entries[schedule_->tasks[task].layer()->number].recipe;
    };
    std::vector<std::size_t> missing;
    std::size_t largest = 1;
    for (std::size_t task = 0; task < forms_.size(); ++task) {
      if (convolution_of(schedule_->tasks[task]) == nullptr ||
          find_form(task, recipe_of(task)) != nullptr)
        continue;
      missing.push_back(task);
      if (const auto& filters = constant_in(schedule_->tasks[task].inputs[conv::kWeights]))
        largest = std::max(largest, byte_count(filters->shape(), filters->dtype()));
    }
    const int threads = std::min(model_.tuner_.bench().threads->size(),
                                 static_cast<int>(kMostUnpackedBytes / largest));
    std::atomic<std::size_t> unpacked = 0;
    share_among(threads, missing.size(), [&](std::size_t index) {
      const std::size_t task = missing[index];
      const Task& own = schedule_->tasks[task];
      about_task(own, [&] { forms_[task].push_back(make_form(own, recipe_of(task))); });
      // Unpacked copies of several sizes leave holes in the heap that the next ones do not fit.
      const std::size_t bytes = recipe_of(task).packed_bytes;
      if ((unpacked.fetch_add(bytes) % kBytesBetweenTrims) + bytes >= kBytesBetweenTrims)
        os::trim_heap();
    });
    // Optimising and packing leave the heap megabytes that nothing will ask for again.
    if (!missing.empty()) os::trim_heap();
  }

  // Weights that the model computes are packed in each run, one layer's at a time.
  builtin::Operand room_for_repacking(const std::vector<Entry>& entries, MemoryMap& memory) const {
    std::size_t bytes = 0;
    for (std::size_t task = 0; task < forms_.size(); ++task) {
      if (forms_[task].empty()) continue;
      const plan::Recipe& recipe = entries[schedule_->tasks[task].layer()->number].recipe;
      if (!recipe.pack.empty() && !find_form(task, recipe)->packed)
        bytes = std::max(bytes, recipe.packed_bytes);
    }
    return bytes > 0 ? memory.add_to_arena(bytes) : builtin::Operand{plan::kAbsent};
  }

  // A layer's last task takes the steps of `own`, and the others copy them.
  void add_layer(std::size_t index, plan::Recipe& own, builtin::Operand repacked, MemoryMap& memory,
                 plan::Recipe& recipe) const {
    const Task& task = schedule_->tasks[index];
    std::array<builtin::Operand, hal::baseline::kBuffers> operands{};
    operands.fill({plan::kAbsent});
    std::ranges::transform(task.inputs, operands.begin(),
                           [&](const View& view) { return memory.start_of(view); });
    if (std::holds_alternative<Task::Attending>(task.layer()->problem)) {
      operands[attention::kOutput] = memory.start_of(task.output());
    } else {  // A fifth input is a tail's operand.
      operands[conv::kOperand] =
          std::exchange(operands[conv::kOutput], memory.start_of(task.output()));
    }
    builtin::Operand packed = repacked;
    const Form* const form = find_form(index, own);
    if (form != nullptr) {
      if (form->packed) packed = memory.hold(form->packed);
      if (form->plain[0]) operands[conv::kWeights] = memory.hold(form->plain[0]);
      if (form->plain[1]) operands[conv::kBias] = memory.hold(form->plain[1]);
    }
    if (!own.packed_words.empty())
      packed = memory.add_table(std::as_bytes(std::span(own.packed_words)));

    const bool is_last = last_tasks_[task.layer()->number] == &task;
    const auto append = [&](std::vector<plan::Step>& steps) {
      detail::reserve_scratch(recipe, steps, own);
      for (plan::Step& original : steps) {
        plan::Step& step = is_last ? recipe.run.emplace_back(std::move(original))
                                   : recipe.run.emplace_back(original);
        for (std::size_t binding = 0; binding < step.bindings.size(); ++binding) {
          plan::Slot& slot = step.bindings[binding];
          if (slot > plan::kPacked) continue;
          const builtin::Operand& operand = slot == plan::kPacked ? packed : operands.at(slot);
          slot = operand.slot;
          step.offsets.at(binding) += operand.offset;
        }
      }
    };
    if (form == nullptr || !form->packed) append(own.pack);
    append(own.run);
  }

  static void explain(const Task& task, const Entry* entry, const SizeValues& sizes,
                      std::span<const plan::Step> steps, Report& report) {
    ModelExplanation::Step step{task.name, task.describe(sizes), sizes(task.shape), {"kernel", ""}};
    if (entry != nullptr) {
      step.choice = entry->decision->candidate.describe();
      step.flop_count = operation_of(task.layer()->at(sizes))->flops();
    }
    for (const plan::Step& launch : steps) step.seconds += launch.predicted_seconds;
    report.explanation.steps.push_back(std::move(step));
    report.launches.push_back(steps.size());
  }

  PreparedModel& model_;
  hal::Runtime& runtime_;
  std::shared_ptr<const Schedule> schedule_;
  std::vector<tuning::KernelTable*> tables_;                               // By the layer's number.
  std::vector<TaskKernel> kernels_;                                        // By task.
  std::vector<Weights::Buffer> constants_;                                 // By storage.
  std::vector<std::vector<Form>> forms_;                                   // By task.
  std::vector<const Task*> last_tasks_;                                    // By the layer's number.
  std::size_t failures_avoided_ = model_.library_.trials().failed.size();  // By those kernels.
  bool has_bound_ = false;
  bool has_bound_free_ = false;
};

PreparedModel::PreparedModel(tuning::Tuner& tuner)
    : tuner_(tuner),
      weights_(tuner.bench().runtime),
      library_(tuner.bench().runtime.capabilities()) {}

PreparedModel::~PreparedModel() = default;

plan::Recipe PreparedModel::bind(const SizedSchedule& sized, plan::Sizes sizes, Report* report) {
  const std::scoped_lock lock(mutex_);
  const auto prepare = [&] { return std::make_unique<PreparedSchedule>(*this, sized.schedule); };
  Schedules& kept = schedules_.try_emplace(sized.segment, kSchedulesKept).first->second;
  return kept.find_or_make(sized.schedule.get(), prepare)->bind(sized.sizes, sizes, report);
}

// The packed forms go too, since other algorithms may have won.
void PreparedModel::forget_choices() {
  const std::scoped_lock lock(mutex_);
  schedules_.clear();
  tables_.clear();
}

}  // namespace sporkle::model
