#include "cli/stream_files.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <functional>
#include <map>
#include <numeric>

#include "cli/image_files.hpp"
#include "cli/output_folder.hpp"
#include "sporkle/sporkle.hpp"

namespace sporkle::cli {
namespace {

namespace fs = std::filesystem;

std::int64_t size_of_image(const Shape& batch) {
  return std::reduce(batch.begin() + 1, batch.end(), std::int64_t{1}, std::multiplies());
}

class ArraySource final : public Source {
 public:
  ArraySource(const std::string& path, std::optional<std::int64_t> images_per_batch,
              const Array& weights, const Conv2dOptions& options)
      : reader_(path) {
    first_shape = reader_.shape();
    if (first_shape.size() != 4) {
      throw InputError(fmt::format(
          "{}: a stream's array must have four axes, the first of them its images; got [{}]", path,
          fmt::join(first_shape, ", ")));
    }
    dtype = reader_.dtype() == DType::float16 ? DType::float16 : DType::float32;
    images = first_shape.front();
    const Shape output = conv2d_output_shape(first_shape, weights.shape(), options);
    const std::int64_t per_batch = images_per_batch.value_or(ample_images(output));
    batches = images == 0 ? 0 : ((images - 1) / per_batch) + 1;
    first_shape.front() = std::min(per_batch, images);
  }

  void submit(std::int64_t batch, const Stream& stream) override {
    const std::int64_t first = batch * first_shape.front();
    const std::int64_t count = std::min(first_shape.front(), images - first);
    Stream::Slot slot = stream.acquire(first_shape, dtype);
    reader_.read(first, count, slot.data(),
                 static_cast<std::size_t>(count * size_of_image(first_shape)) * size_of(dtype),
                 dtype);
    slot.submit(count);
  }

 private:
  // Enough to keep a device busy, and few enough that memory stays small.
  [[nodiscard]] std::int64_t ample_images(const Shape& one_output) const {
    constexpr std::int64_t kElements = std::int64_t{1} << 21;
    return std::max<std::int64_t>(
        kElements / std::max(size_of_image(first_shape), size_of_image(one_output)), 1);
  }

  ArrayReader reader_;
};

class FolderSource final : public Source {
 public:
  FolderSource(const std::string& path, const ImageLoader& loader) : loader_(loader) {
    files = list_images(path);
    images = batches = std::ssize(files);
    first_ = loader_.load(files.front());
    first_shape = first_->shape();
  }

  void submit(std::int64_t batch, const Stream& stream) override {
    const fs::path& file = files.at(static_cast<std::size_t>(batch));
    const Array image = first_ ? std::move(*first_) : loader_.load(file);
    first_.reset();
    push_image(stream, image, file);
  }

 private:
  ImageLoader loader_;
  std::optional<Array> first_;
};

class ArraySink final : public Sink {
 public:
  ArraySink(const std::string& path, const Source& source, const Shape& shape)
      : path_(path), source_(source), shape_(shape), writer_(path, shape, source.dtype) {}

  void write(const Stream::Result& result) override {
    const Shape& shape = result.output().shape();
    if (!std::equal(shape.begin() + 1, shape.end(), shape_.begin() + 1, shape_.end())) {
      throw InputError(fmt::format(
          "{} and {} differ in size, so their outputs cannot share one array; give -o a folder",
          source_.files.front().string(),
          source_.files.at(static_cast<std::size_t>(result.batch())).string()));
    }
    writer_.append(result.output());
  }

  void commit() override { writer_.commit(); }

  std::optional<std::string> salvage() override {
    std::error_code error;
    fs::path target = path_;  // The results are on the disk that any links lead to.
    while (fs::is_symlink(target, error)) target = target.parent_path() / fs::read_symlink(target);
    fs::path partial = fs::path(target).replace_extension(".partial.npy");
    for (int number = 2; fs::exists(partial, error); ++number) {
      partial = fs::path(target).replace_extension(fmt::format(".partial-{}.npy", number));
    }
    return writer_.commit_part(partial) ? std::optional(partial.string()) : std::nullopt;
  }

 private:
  fs::path path_;
  const Source& source_;
  Shape shape_;
  ArrayWriter writer_;
};

class FolderSink final : public Sink {
 public:
  FolderSink(const fs::path& folder, std::string format, const Source& source, Layout layout)
      : folder_(folder), format_(std::move(format)), source_(source), layout_(layout) {
    std::map<fs::path, const fs::path*> origins;
    for (const fs::path& file : source.files) {
      if (const auto [other, is_new] = origins.emplace(output_for(file), &file); !is_new) {
        throw InputError(fmt::format("{} and {} would both be written to {}",
                                     other->second->string(), file.string(),
                                     other->first.string()));
      }
    }
    make_output_folder(folder, source.files);
  }

  void write(const Stream::Result& result) override {
    const fs::path& input = source_.files.at(static_cast<std::size_t>(result.batch()));
    clamped_ += save_array(output_for(input), result.output(), layout_);
    values_ += result.output().size();
  }

  void commit() override { report_clamping(clamped_, values_); }

  std::optional<std::string> salvage() override {
    return values_ > 0 ? std::optional(folder_.string()) : std::nullopt;
  }

 private:
  [[nodiscard]] fs::path output_for(const fs::path& input) const {
    return folder_ / input.filename().replace_extension(format_);
  }

  fs::path folder_;
  std::string format_;
  const Source& source_;
  Layout layout_;
  std::int64_t clamped_ = 0;
  std::int64_t values_ = 0;
};

}  // namespace

std::unique_ptr<Source> open_source(const std::string& path,
                                    std::optional<std::int64_t> images_per_batch,
                                    const Array& weights, const Conv2dOptions& options) {
  std::error_code left_to_the_reader;
  if (!fs::is_directory(path, left_to_the_reader)) {
    if (holds_image(path))
      throw InputError(
          fmt::format("{}: for images, give stream their folder, or give conv one", path));
    return std::make_unique<ArraySource>(path, images_per_batch, weights, options);
  }
  if (images_per_batch.value_or(1) != 1) {
    throw InputError("--batch is for a .npy file; a folder's images go one at a time");
  }
  return std::make_unique<FolderSource>(path, ImageLoader::for_input(weights, options));
}

std::unique_ptr<Sink> open_sink(const std::string& path, const std::optional<std::string>& format,
                                const Source& source, const Shape& first_output, Layout layout) {
  std::error_code absent;
  if (source.files.empty() || lower_extension(path) == ".npy" || fs::is_other(path, absent)) {
    if (format.value_or("npy") != "npy")
      throw InputError("--format is for a folder of outputs; this one is a .npy file");
    if (path.ends_with('/'))
      throw InputError(fmt::format("the output for an array must be a .npy file; got '{}'", path));
    Shape whole = first_output;
    whole.front() = source.images;
    return std::make_unique<ArraySink>(path, source, whole);
  }

  const std::int64_t channels = first_output.at(layout == Layout::nchw ? 1 : 3);
  const std::string chosen = format.value_or(channels <= 4 ? "png" : "npy");
  if (chosen != "png" && chosen != "npy")
    throw InputError(fmt::format("--format must be png or npy; got '{}'", chosen));
  if (chosen == "png" && channels > 4) {
    throw InputError(
        fmt::format("a PNG holds up to four channels, and the output has {}", channels));
  }
  if (path.empty() || names_image(path) || lower_extension(path) == ".npz") {
    throw InputError(fmt::format("the output must be a folder or a .npy file; got '{}'", path));
  }
  return std::make_unique<FolderSink>(path, chosen, source, layout);
}

}  // namespace sporkle::cli
