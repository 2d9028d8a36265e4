#include "bindings/python/operators.hpp"

#include <nanobind/stl/string.h>

namespace sporkle::python {

StreamOptions stream_options(const std::vector<Held<Device>*>& devices, int depth) {
  StreamOptions options{.depth = depth};
  for (Held<Device>* const device : devices) options.devices.push_back(**device);
  return options;
}

// Stopping between two steps keeps all that has been found, so Ctrl-C waits a second for that.
nanobind::dict run_tuner(double seconds,
                         const std::function<TuneResult(const TuneOptions&)>& tune) {
  constexpr int kPatientPolls = 20;
  TuneResult result;
  try {
    WithoutGil released;
    int polls = 0;
    const InterruptScope scope([&] {
      if (released.should_stop() && ++polls > kPatientPolls) throw Interrupted();
    });
    result = tune({seconds, [&](double /*done*/) { return !released.should_stop(); }});
  } catch (const Interrupted&) {
    result = {};
  }
  handle_signals();
  deliver_warnings();
  nanobind::dict fields;
  fields["algorithm"] = result.choice.algorithm;
  fields["configuration"] = result.choice.configuration;
  fields["seconds"] = result.seconds;
  fields["complete"] = result.complete;
  return fields;
}

}  // namespace sporkle::python
