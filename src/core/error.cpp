#include "core/error.hpp"

#include <typeinfo>

namespace sporkle {
namespace {

template <class Exception>
void rethrow_if(const Error& error, std::string_view subject, std::optional<std::int64_t> batch) {
  if (typeid(error) != typeid(Exception)) return;
  Exception longer(fmt::format("{}: {}", subject, error.what()));
  longer.batch = batch ? batch : error.batch;
  throw std::move(longer);
}

}  // namespace

void rethrow_about(const Error& error, std::string_view subject,
                   std::optional<std::int64_t> batch) {
  rethrow_if<InputError>(error, subject, batch);
  rethrow_if<OutOfMemoryError>(error, subject, batch);
  rethrow_if<DeviceError>(error, subject, batch);
  rethrow_if<CancelledError>(error, subject, batch);
  rethrow_if<InternalError>(error, subject, batch);
  throw;  // A class of the user's own.
}

}  // namespace sporkle
