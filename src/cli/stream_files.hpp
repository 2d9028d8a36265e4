// Where `stream` gets its batches, and where it puts their results.
#pragma once

#include <cstdint>
#include <filesystem>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "cli/conv_inputs.hpp"
#include "cli/image_feed.hpp"
#include "sporkle/stream.hpp"

namespace sporkle::cli {

class Source {
 public:
  virtual ~Source() = default;

  [[nodiscard]] virtual bool is_at_end() const = 0;
  /// Submits the next batch, unless that is a bad image.
  virtual void advance(const Stream& stream) = 0;
  /// The number of a result's first image.
  [[nodiscard]] virtual std::int64_t place_of(const Stream::Result& result) const = 0;

  std::int64_t images = 0;
  Shape first_shape;                ///< Of the first batch.
  DType dtype = DType::float32;     ///< Of a batch, once it is in a slot.
  std::unique_ptr<ImageFeed> feed;  ///< If it is a folder.
};

/// A .npy file, in batches of so many images, or else a folder of images.
std::unique_ptr<Source> open_source(const std::string& path,
                                    std::optional<std::int64_t> images_per_batch,
                                    const Array& weights, const Conv2dOptions& options);

class Sink {
 public:
  virtual ~Sink() = default;

  /// Returns false if the image had to be rejected.
  virtual bool write(const Stream::Result& result) = 0;
  /// After the last result. Returns where they all are.
  virtual std::string commit() = 0;
  /// After a failure. Returns where the results so far are, if anywhere.
  virtual std::optional<std::string> salvage() = 0;
};

/// One .npy file or, for a folder of images and any other name, a folder of files. They join
/// `files`, which is checked before anything is made.
std::unique_ptr<Sink> open_sink(const std::string& path, const std::optional<std::string>& format,
                                const Source& source, const Shape& first_output, Layout layout,
                                FilePlan files);

}  // namespace sporkle::cli
