#include "cli/stream_files.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <functional>
#include <limits>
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
    dtype = reader_.dtype() == DType::float16 || reader_.dtype() == DType::float64 ? reader_.dtype()
                                                                                   : DType::float32;
    images = first_shape.front();
    const Shape output = conv2d_output_shape(first_shape, weights.shape(), options);
    const std::int64_t per_batch = images_per_batch.value_or(ample_images(output));
    first_shape.front() = std::min(per_batch, images);
  }

  [[nodiscard]] bool is_at_end() const override { return next_ == images; }

  void advance(const Stream& stream) override {
    const std::int64_t count = std::min(first_shape.front(), images - next_);
    const auto read = [&](void* destination, DType as) {
      reader_.read(next_, count, destination,
                   static_cast<std::size_t>(count * size_of_image(first_shape)) * size_of(as), as);
    };
    if (reader_.dtype() == dtype) {
      Stream::Slot slot = stream.acquire(first_shape, dtype);
      read(slot.data(), dtype);
      slot.submit(count);
    } else {  // The stream converts integers, and refuses those that it would round.
      Shape shape = first_shape;
      shape.front() = count;
      Array batch(shape, reader_.dtype());
      read(batch.data(), batch.dtype());
      stream.push(batch);
    }
    next_ += count;
  }

  [[nodiscard]] std::int64_t place_of(const Stream::Result& result) const override {
    return result.batch() * first_shape.front();
  }

 private:
  // Enough to keep a device busy, and few enough that memory stays small.
  [[nodiscard]] std::int64_t ample_images(const Shape& one_output) const {
    constexpr std::int64_t kElements = std::int64_t{1} << 21;
    return std::max<std::int64_t>(
        kElements / std::max(size_of_image(first_shape), size_of_image(one_output)), 1);
  }

  ArrayReader reader_;
  std::int64_t next_ = 0;
};

class FolderSource final : public Source {
 public:
  FolderSource(const std::string& path, const Array& weights, const Conv2dOptions& options) {
    feed = std::make_unique<ImageFeed>(
        path, [loader = ImageLoader::for_input(weights, options)](const std::string& file) mutable {
          return loader.load(file);
        });
    images = std::ssize(feed->files());
    const auto refusal_of = [&](const Shape& shape) {
      return attempt([&] { conv2d_output_shape(shape, weights.shape(), options); });
    };
    while (const auto refusal = refusal_of(first_shape = feed->peek().shape())) {
      // The image is to blame only if a larger one would do.
      constexpr std::int64_t kAmpleSide = 1 << 15;
      Shape larger = first_shape;
      std::fill_n(larger.begin() + (options.layout == Layout::nchw ? 2 : 1), 2, kAmpleSide);
      if (refusal_of(larger)) throw InputError(refusal->message);
      feed->pass_over(*refusal);
    }
  }

  [[nodiscard]] bool is_at_end() const override { return feed->is_at_end(); }
  void advance(const Stream& stream) override { feed->advance(stream); }
  [[nodiscard]] std::int64_t place_of(const Stream::Result& result) const override {
    return static_cast<std::int64_t>(feed->image_in(result));
  }
};

// Row N is always image N's. One that has no result is NaN, and the array then does not take the
// output's name, which stands for a whole result.
class ArraySink final : public Sink {
 public:
  ArraySink(const std::string& path, const Source& source, const Shape& shape)
      : path_(path), source_(source), shape_(shape), writer_(path, shape, source.dtype) {}

  bool write(const Stream::Result& result) override {
    const Shape& shape = result.output().shape();
    if (!std::equal(shape.begin() + 1, shape.end(), shape_.begin() + 1, shape_.end())) {
      source_.feed->reject(source_.feed->image_in(result),
                           {Exit::bad_input,
                            "it and the first image differ in size, so their outputs cannot share "
                            "one array; give -o a folder"});
      return false;
    }
    fill_gap_before(source_.place_of(result));
    writer_.append(result.output());
    rows_ += shape.front();
    return true;
  }

  std::string commit() override {
    fill_gap_before(shape_.front());
    if (has_gaps_) {
      const std::string place = salvage().value_or(path_);
      fmt::print(stderr, "sporkle: in {}, the row of each image that failed is NaN\n", place);
      return place;
    }
    writer_.commit();
    return path_;
  }

  std::optional<std::string> salvage() override {
    // The results are on the disk that any links lead to.
    const fs::path partial = unused_name(behind_links(path_).replace_extension(".partial.npy"));
    return writer_.commit_part(partial) ? std::optional(partial.string()) : std::nullopt;
  }

 private:
  void fill_gap_before(std::int64_t row) {
    static constexpr float kNan = std::numeric_limits<float>::quiet_NaN();
    for (; rows_ < row; ++rows_) {
      const ArrayView gap(&kNan, DType::float32, {1, shape_[1], shape_[2], shape_[3]}, Strides(4));
      writer_.append(Array(gap, source_.dtype));
      has_gaps_ = true;
    }
  }

  std::string path_;
  const Source& source_;
  Shape shape_;
  ArrayWriter writer_;
  std::int64_t rows_ = 0;
  bool has_gaps_ = false;
};

class FolderSink final : public Sink {
 public:
  FolderSink(const fs::path& folder, std::string format, const ImageFeed& feed, Layout layout,
             FilePlan files)
      : folder_(folder), format_(std::move(format)), feed_(feed), layout_(layout) {
    std::map<fs::path, const fs::path*> origins;
    for (const fs::path& file : feed.files()) {
      if (const auto [other, is_new] = origins.emplace(output_for(file), &file); !is_new) {
        throw InputError(fmt::format("{} and {} would both be written to {}",
                                     other->second->string(), file.string(),
                                     other->first.string()));
      }
      files.writes(output_for(file));
    }
    files.prepare_folder(folder, feed.files());
  }

  bool write(const Stream::Result& result) override {
    const fs::path& input = feed_.files()[feed_.image_in(result)];
    clamped_ += save_array(output_for(input), result.output(), layout_);
    values_ += result.output().size();
    return true;
  }

  std::string commit() override {
    report_clamping(clamped_, values_);
    return folder_;
  }

  std::optional<std::string> salvage() override {
    return values_ > 0 ? std::optional(commit()) : std::nullopt;
  }

 private:
  [[nodiscard]] fs::path output_for(const fs::path& input) const {
    return folder_ / input.filename().replace_extension(format_);
  }

  fs::path folder_;
  std::string format_;
  const ImageFeed& feed_;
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
  return std::make_unique<FolderSource>(path, weights, options);
}

std::unique_ptr<Sink> open_sink(const std::string& path, const std::optional<std::string>& format,
                                const Source& source, const Shape& first_output, Layout layout,
                                FilePlan files) {
  if (source.feed) files.reads_all(source.feed->files());
  std::error_code absent;
  if (!source.feed || lower_extension(path) == ".npy" || fs::is_other(path, absent)) {
    if (format.value_or("npy") != "npy")
      throw InputError("--format is for a folder of outputs; this one is a .npy file");
    if (path.ends_with('/'))
      throw InputError(fmt::format("the output for an array must be a .npy file; got '{}'", path));
    files.writes(path);
    files.require_apart();
    Shape whole = first_output;
    whole.front() = source.images;
    return std::make_unique<ArraySink>(path, source, whole);
  }

  const std::int64_t channels = first_output.at(layout == Layout::nchw ? 1 : 3);
  const std::string chosen = format.value_or(channels <= 4 ? "png" : "npy");
  if (chosen != "png" && chosen != "jpg" && chosen != "npy")
    throw InputError(fmt::format("--format must be png, jpg or npy; got '{}'", chosen));
  if (chosen == "png" && channels > 4) {
    throw InputError(
        fmt::format("a PNG holds up to four channels, and the output has {}", channels));
  }
  if (chosen == "jpg" && channels != 1 && channels != 3) {
    throw InputError(
        fmt::format("a JPEG holds one or three channels, and the output has {}", channels));
  }
  if (path.empty() || names_image(path) || lower_extension(path) == ".npz") {
    throw InputError(fmt::format("the output must be a folder or a .npy file; got '{}'", path));
  }
  return std::make_unique<FolderSink>(path, chosen, *source.feed, layout, std::move(files));
}

}  // namespace sporkle::cli
