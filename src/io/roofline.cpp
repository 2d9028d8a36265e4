#include "io/roofline.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <nlohmann/json.hpp>
#include <vector>

#include "core/error.hpp"

namespace sporkle::io {
namespace {

constexpr double kLeft = 80;
constexpr double kRight = 720;
constexpr double kTop = 50;
constexpr double kBottom = 490;
constexpr double kKeyWidth = 360;
constexpr double kLineHeight = 16;

// Names come from users and drivers, and XML takes neither control characters nor broken UTF-8.
std::string escaped(const std::string& name) {
  const std::string quoted =
      nlohmann::json(name).dump(-1, ' ', false, nlohmann::json::error_handler_t::replace);
  std::string text;
  for (const char letter : nlohmann::json::parse(quoted).get<std::string>()) {
    if (letter == '&' || letter == '<' || letter == '>') {
      text += fmt::format("&#{};", int{letter});
    } else {
      text += static_cast<unsigned char>(letter) < ' ' ? ' ' : letter;
    }
  }
  return text;
}

// Whole powers of ten, from one pixel to another.
struct Axis {
  double from;
  double to;
  int low = 99;
  int high = -99;

  void cover(double value) {
    low = std::min(low, static_cast<int>(std::floor(std::log10(value))));
    high = std::max(high, static_cast<int>(std::floor(std::log10(value))) + 1);
  }
  [[nodiscard]] double pixel(double value) const {
    return std::lerp(from, to, (std::log10(value) - low) / (high - low));
  }
};

struct Dot {
  std::string name;
  double intensity;
  double gflops;
};

class Chart {
 public:
  Chart(const Probe& probe, std::span<const RooflinePoint> points) : probe_(probe) {
    for (const auto& [name, measurement] : points) {
      const Dot dot{escaped(name), measurement.flop_count / measurement.byte_count,
                    measurement.gflops()};
      if (!measurement.check.passed() || !is_drawable(dot.intensity) || !is_drawable(dot.gflops))
        continue;
      dots_.push_back(dot);
      x_.cover(dot.intensity);
      y_.cover(dot.gflops);
    }
    const double highest = std::max(probe.peak_gflops, probe.matrix_gflops);
    x_.cover(std::min(1.0, probe.peak_gflops / probe.bandwidth_gbs / 4));
    x_.cover(4 * highest / probe.bandwidth_gbs);
    y_.cover(highest);
    y_.cover(std::min(probe.peak_gflops, probe.bandwidth_gbs * std::pow(10.0, x_.low)));
  }

  std::string draw() {
    const double width = kRight + (dots_.empty() ? 40 : kKeyWidth);
    const double height =
        std::max(kBottom + 60, kTop + (kLineHeight * static_cast<double>(dots_.size() + 2)));
    add(R"(<svg xmlns="http://www.w3.org/2000/svg" width="{0}" height="{1}" viewBox="0 0 {0} {1}" font-family="sans-serif" font-size="12">)",
        width, height);
    add(R"(<rect width="100%" height="100%" fill="white"/>)");
    add(R"(<text x="{}" y="28" font-size="16">{}: {}</text>)", kLeft, escaped(probe_.device.id),
        escaped(probe_.device.name));
    draw_grid();
    draw_roof("matrix units, float16", probe_.matrix_gflops, "#999");
    draw_roof("float32", probe_.peak_gflops, "#1f5fa8");
    draw_dots();
    add("</svg>");
    return svg_;
  }

  static bool is_drawable(double value) { return std::isfinite(value) && value > 0; }

 private:
  template <class... Args>
  void add(fmt::format_string<Args...> format, Args&&... args) {
    svg_ += fmt::format(format, std::forward<Args>(args)...) + '\n';
  }

  void label(double x, double y, std::string_view anchor, std::string_view text) {
    add(R"(<text x="{:.1f}" y="{:.1f}" text-anchor="{}">{}</text>)", x, y, anchor, text);
  }

  void draw_grid() {
    for (int power = x_.low; power <= x_.high; ++power) {
      const double value = std::pow(10.0, power);
      add(R"(<path d="M{:.1f} {}V{}" stroke="#ddd"/>)", x_.pixel(value), kTop, kBottom);
      label(x_.pixel(value), kBottom + 18, "middle", fmt::format("{:.7g}", value));
    }
    for (int power = y_.low; power <= y_.high; ++power) {
      const double value = std::pow(10.0, power);
      add(R"(<path d="M{} {:.1f}H{}" stroke="#ddd"/>)", kLeft, y_.pixel(value), kRight);
      label(kLeft - 6, y_.pixel(value) + 4, "end", fmt::format("{:.8g}", value));
    }
    label((kLeft + kRight) / 2, kBottom + 42, "middle",
          "FLOP per byte, with each operand moved once");
    add(R"svg(<text transform="translate(16 {}) rotate(-90)" text-anchor="middle">GFLOP/s</text>)svg",
        (kTop + kBottom) / 2);
  }

  void draw_roof(std::string_view name, double gflops, std::string_view colour) {
    if (!is_drawable(gflops)) return;
    const double slope_start = probe_.bandwidth_gbs * std::pow(10.0, x_.low);
    add(R"(<path d="M{} {:.1f}L{:.1f} {:.1f}H{}" fill="none" stroke="{}" stroke-width="2"/>)",
        kLeft, y_.pixel(slope_start), x_.pixel(gflops / probe_.bandwidth_gbs), y_.pixel(gflops),
        kRight, colour);
    label(kRight - 4, y_.pixel(gflops) - 6, "end", fmt::format("{}: {:.0f} GFLOP/s", name, gflops));
    if (gflops != probe_.peak_gflops) return;
    label(kLeft + 16, y_.pixel(slope_start) + 4, "start",
          fmt::format("memory: {:.0f} GB/s", probe_.bandwidth_gbs));
  }

  // Dots are numbered, since their names would cover each other.
  void draw_dots() {
    for (int number = 1; const Dot& dot : dots_) {
      const double x = x_.pixel(dot.intensity);
      const double y = y_.pixel(dot.gflops);
      add(R"(<circle cx="{:.1f}" cy="{:.1f}" r="3.5" fill="#d9480f"><title>{}</title></circle>)", x,
          y, dot.name);
      add(R"(<text x="{:.1f}" y="{:.1f}" font-size="9">{}</text>)", x + 5, y + 3, number);
      label(kRight + 20, kTop + (number * kLineHeight), "start",
            fmt::format("{}. {:.0f} GFLOP/s: {}", number, dot.gflops, dot.name));
      ++number;
    }
  }

  const Probe& probe_;
  std::vector<Dot> dots_;
  Axis x_{kLeft, kRight};
  Axis y_{kBottom, kTop};
  std::string svg_;
};

}  // namespace

std::string roofline_svg(const Probe& probe, std::span<const RooflinePoint> points) {
  if (!Chart::is_drawable(probe.peak_gflops) || !Chart::is_drawable(probe.bandwidth_gbs) ||
      !std::isfinite(probe.matrix_gflops)) {
    fail("a roofline needs a probe whose peaks and bandwidth were measured");
  }
  return Chart(probe, points).draw();
}

}  // namespace sporkle::io
