// Where `stream` gets its batches, and where it puts their results.
#pragma once

#include <cstdint>
#include <filesystem>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "cli/conv_inputs.hpp"
#include "sporkle/stream.hpp"

namespace sporkle::cli {

class Source {
 public:
  virtual ~Source() = default;

  /// Submits the batch of that number.
  virtual void submit(std::int64_t batch, const Stream& stream) = 0;

  std::int64_t images = 0;
  std::int64_t batches = 0;
  Shape first_shape;                         ///< Of the first batch.
  DType dtype = DType::float32;              ///< Of a batch, once it is in a slot.
  std::vector<std::filesystem::path> files;  ///< One for each batch, if it is a folder.
};

/// A .npy file, in batches of so many images, or else a folder of images.
std::unique_ptr<Source> open_source(const std::string& path,
                                    std::optional<std::int64_t> images_per_batch,
                                    const Array& weights, const Conv2dOptions& options);

class Sink {
 public:
  virtual ~Sink() = default;

  virtual void write(const Stream::Result& result) = 0;
  virtual void commit() = 0;
  /// After a failure. Returns where the results so far are, if anywhere.
  virtual std::optional<std::string> salvage() = 0;
};

/// One .npy file or, for a folder of images and any other name, a folder of files.
std::unique_ptr<Sink> open_sink(const std::string& path, const std::optional<std::string>& format,
                                const Source& source, const Shape& first_output, Layout layout);

}  // namespace sporkle::cli
