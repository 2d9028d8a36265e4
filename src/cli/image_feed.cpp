#include "cli/image_feed.hpp"

#include <algorithm>
#include <utility>

#include "cli/image_files.hpp"
#include "cli/progress.hpp"
#include "sporkle/error.hpp"
#include "sporkle/io.hpp"

namespace sporkle::cli {

ImageFeed::ImageFeed(std::string folder, Load load)
    : folder_(std::move(folder)), files_(list_images(folder_)), load_(std::move(load)) {}

const Array* ImageFeed::try_next() {
  if (loaded_) return &*loaded_;
  const std::string file = files_[next_];
  const auto failure = attempt([&] {
    if (!holds_image(file)) {
      load_array(file);  // It says why, for all but an array.
      throw InputError("this is a .npy array, and not an image");
    }
    loaded_ = load_(file);
  });
  if (failure) pass_over(*failure);
  return loaded_ ? &*loaded_ : nullptr;
}

void ImageFeed::use_next(const std::function<void(const Array&, std::size_t image)>& use) {
  if (const auto failure = attempt([&] { use(peek(), next_); })) {
    if (failure->status == Exit::interrupted) throw Interrupted(failure->message);
    pass_over(*failure);
  } else {
    loaded_.reset();
    ++next_;
  }
}

const Array& ImageFeed::peek() {
  while (!is_at_end() && try_next() == nullptr) {
  }
  if (!loaded_) throw InputError(folder_ + ": none of its images can be used");
  return *loaded_;
}

void ImageFeed::pass_over(const Failure& failure) {
  loaded_.reset();
  reject(next_++, failure);
}

void ImageFeed::advance(const Stream& stream) {
  if (try_next() == nullptr) return;
  std::unique_lock lock(mutex_);
  image_of_batch_.push_back(next_);  // Its result may come before `push` returns.
  lock.unlock();

  const auto withdraw = [&](Exit status, const Error& error) {
    lock.lock();
    image_of_batch_.pop_back();
    lock.unlock();
    const std::string message = error.what();  // The batch's number goes to the next image.
    pass_over({status, error.batch ? message.substr(message.find(": ") + 2) : message});
  };
  try {
    stream.push(peek());
    loaded_.reset();
    ++next_;
  } catch (const InputError& error) {
    withdraw(Exit::bad_input, error);
  } catch (const OutOfMemoryError& error) {
    withdraw(Exit::device_failed, error);
  }
}

std::size_t ImageFeed::image_in(const Stream::Result& result) const {
  const std::scoped_lock lock(mutex_);
  return image_of_batch_.at(static_cast<std::size_t>(result.batch()));
}

void ImageFeed::reject(std::size_t image, const Failure& failure) {
  const std::scoped_lock lock(mutex_);
  failures_.emplace(image, failure.of(files_[image])).first->second.announce();
}

Exit ImageFeed::status() const {
  const std::scoped_lock lock(mutex_);
  Exit worst = Exit::done;
  for (const auto& [image, failure] : failures_) worst = std::max(worst, failure.status);
  return worst;
}

Json ImageFeed::failures() const {
  const std::scoped_lock lock(mutex_);
  Json list = Json::array();
  for (const auto& [image, failure] : failures_)
    list.push_back({{"input", files_[image]}, {"failure", failure.message}});
  return list;
}

}  // namespace sporkle::cli
