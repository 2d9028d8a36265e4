// A folder's images, on their way into a stream. A bad one is named, and costs no other its result.
#pragma once

#include <cstddef>
#include <filesystem>
#include <functional>
#include <map>
#include <mutex>
#include <optional>
#include <string>
#include <vector>

#include "cli/failure.hpp"
#include "cli/output.hpp"
#include "sporkle/stream.hpp"

namespace sporkle::cli {

/// Images are numbered as in `files`. One thread may submit them while another takes results.
class ImageFeed {
 public:
  using Load = std::function<Array(const std::string& path)>;

  ImageFeed(std::string folder, Load load);

  [[nodiscard]] const std::vector<std::filesystem::path>& files() const { return files_; }

  /// The next image that can be loaded. It throws if there is none.
  const Array& peek();
  /// The very next image, or null if it could not be loaded and has been passed over.
  const Array* try_next();
  /// Gives that image and its number to `use`, and moves on. A failure is the image's.
  void use_next(const std::function<void(const Array&, std::size_t image)>& use);
  /// Moves on from the next image, which has failed.
  void pass_over(const Failure& failure);
  /// Submits the next image, or passes over it.
  void advance(const Stream& stream);
  [[nodiscard]] bool is_at_end() const { return next_ == files_.size(); }

  [[nodiscard]] std::size_t image_in(const Stream::Result& result) const;
  /// Announces why an image has no result.
  void reject(std::size_t image, const Failure& failure);

  [[nodiscard]] Exit status() const;
  /// The `input` and the `failure` of each image that was rejected.
  [[nodiscard]] Json failures() const;

 private:
  std::string folder_;
  std::vector<std::filesystem::path> files_;
  Load load_;
  std::size_t next_ = 0;
  std::optional<Array> loaded_;

  mutable std::mutex mutex_;
  std::vector<std::size_t> image_of_batch_;
  std::map<std::size_t, Failure> failures_;
};

}  // namespace sporkle::cli
