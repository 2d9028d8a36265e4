#include "backends/amd/decode/decode.hpp"

#include <algorithm>
#include <bit>
#include <cstring>

#include "backends/amd/decode/texts.hpp"
#include "backends/amd/packets/aql.hpp"
#include "backends/amd/packets/pm4.hpp"
#include "core/error.hpp"
#include "core/text.hpp"

namespace sporkle::amd {
namespace {

using kfd::QueueType;

// UTF-8 has no byte 0xc0, which is in most PM4 headers.
bool is_text(std::string_view bytes) {
  return std::ranges::none_of(
      bytes, [](unsigned char byte) { return byte < '\t' || byte == 0xc0 || byte == 0xff; });
}

bool is_aql_header(std::uint32_t word) {
  const std::uint32_t type = aql::header::kType.of(word);
  const std::uint32_t setup = word >> 16;  // Or a vendor's format.
  return type <= static_cast<unsigned>(aql::Type::barrier_or) && setup <= 4 &&
         (type != static_cast<unsigned>(aql::Type::vendor) || setup != 0);
}

QueueType guess_format(const Words& words) {
  if (is_aql_header(words[0]) && words.size() >= aql::kPacketWords) return QueueType::aql;
  if (std::ranges::any_of(words, is_pm4_header) || pm4::header::kType.of(words[0]) == 3)
    return QueueType::pm4;
  fail("it holds neither PM4 nor AQL packets: the first word is {:#010x}; {}", words[0],
       is_pm4_header(__builtin_bswap32(words[0]))
           ? "its bytes are reversed, so give the binary file, or use xxd -e"
           : "a first line such as '# SDMA' says what a text holds");
}

AmdDump decode_streams(const std::vector<Stream>& streams, std::string_view container) {
  AmdDump dump;
  std::vector<std::string_view> formats;
  for (const Stream& stream : streams) {
    if (stream.words.empty()) continue;
    const QueueType format = stream.format ? *stream.format : guess_format(stream.words);
    if (std::ranges::count(formats, to_string(format)) == 0) formats.push_back(to_string(format));
    if (dump.flaws.size() >= kMostFlaws) break;
    if (format == QueueType::pm4) decode_pm4(stream, dump);
    if (format == QueueType::aql) decode_aql(stream, dump);
    if (format == QueueType::sdma) decode_sdma(stream, dump);
  }
  dump.kind = fmt::format("{}, {}", fmt::join(formats, " and "), container);
  return dump;
}

// Three pointers, and then the ring.
constexpr std::size_t kRingHeading = 3;

bool is_whole_ring(const Words& words) {
  constexpr std::size_t kFewestWords = 256;
  const std::size_t capacity = words.size() - kRingHeading;
  return words.size() >= kRingHeading + kFewestWords && std::has_single_bit(capacity) &&
         std::all_of(words.begin(), words.begin() + kRingHeading,
                     [&](std::uint32_t pointer) { return pointer < capacity; });
}

bool begins_as_ring(const Words& words) {
  return words.size() > kRingHeading && is_pm4_header(words[kRingHeading]) &&
         std::max({words[0], words[1], words[2]}) < kMiB;
}

void mark_next_packet(AmdDump& dump, std::uint64_t offset) {
  for (AmdDump::Entry& entry : dump.entries) {
    if (offset - entry.place.offset < entry.words * sizeof(std::uint32_t))
      entry.meaning.emplace_back("The GPU has got this far.");
  }
}

AmdDump decode_ring(Stream ring) {
  const bool is_whole = is_whole_ring(ring.words);
  const std::uint32_t read = ring.words[0];
  const std::uint32_t written = ring.words[1];
  const auto drop = [&](std::ptrdiff_t count) {
    ring.words.erase(ring.words.begin(), ring.words.begin() + count);
    ring.places.erase(ring.places.begin(), ring.places.begin() + count);
  };
  drop(kRingHeading);
  const std::string pointers = fmt::format(
      "It has {} words. The GPU has read up to word {}, and the driver written up to {}.",
      ring.words.size(), read, written);
  ring.format = QueueType::pm4;
  AmdDump dump = decode_streams({ring}, "in a ring from debugfs");
  if (is_whole && !dump.flaws.empty()) {
    // In one that has wrapped, a packet may straddle the end, and the oldest be partly overwritten.
    std::ranges::rotate(ring.words, ring.words.begin() + written);
    std::ranges::rotate(ring.places, ring.places.begin() + written);
    drop(std::ranges::find_if(ring.words, is_pm4_header) - ring.words.begin());
    AmdDump unwrapped = decode_streams({ring}, "in a ring from debugfs, oldest first");
    if (!ring.words.empty() && unwrapped.flaws.size() < dump.flaws.size())
      dump = std::move(unwrapped);
  }
  dump.notes.push_back(pointers);
  if (read != written) mark_next_packet(dump, (kRingHeading + read) * sizeof(std::uint32_t));
  return dump;
}

AmdDump decode_words(const std::vector<Stream>& streams, std::string_view container) {
  const bool is_ring = streams.size() == 1 && !streams[0].format &&
                       (is_whole_ring(streams[0].words) || begins_as_ring(streams[0].words));
  return is_ring ? decode_ring(streams[0]) : decode_streams(streams, container);
}

AmdDump decode_binary(std::string_view bytes) {
  if (bytes.starts_with("\xff\xfe") || bytes.starts_with("\xfe\xff"))
    fail("it is text in UTF-16; save it as UTF-8");
  const std::size_t whole = bytes.size() - (bytes.size() % sizeof(std::uint32_t));
  if (whole == 0) fail("it is not text, and has less than a word");
  Stream stream;
  for (std::size_t offset = 0; offset < whole; offset += sizeof(std::uint32_t)) {
    std::uint32_t word = 0;
    std::memcpy(&word, &bytes[offset], sizeof word);
    stream.add(word, {offset, 0});
  }
  AmdDump dump = decode_words({std::move(stream)}, "in binary");
  if (whole < bytes.size())
    dump.flaws.push_back({{whole, 0}, "it ends within a word", "the dump may be cut short"});
  return dump;
}

std::vector<std::string_view> lines_of(std::string_view text) {
  text = without_byte_order_mark(text);
  std::vector<std::string_view> lines;
  while (!text.empty()) {
    const std::size_t end = std::min(text.find_first_of("\r\n"), text.size());
    lines.push_back(text.substr(0, end));
    text.remove_prefix(std::min(end + (text.substr(end).starts_with("\r\n") ? 2 : 1), text.size()));
  }
  return lines;
}

AmdDump decode_text(std::string_view text) {
  const std::vector<std::string_view> lines = lines_of(text);
  const auto has = [&](std::string_view part) { return text.find(part) != std::string_view::npos; };
  // A bug report may hold several tools' output.
  AmdDump dump;
  std::vector<std::string> kinds;
  if (has("IB begin") || has(" <- ")) {
    dump = decode_streams({read_mesa_listing(lines)}, "as Mesa lists it");
    kinds.push_back(dump.kind);
  }
  if (has("Dispatch Header")) {
    kinds.emplace_back("AQL, as ROCm logs it");
    decode_rocm_log(lines, dump);
  }
  if (has("PQ BASE") && has("Pipe")) {
    kinds.emplace_back("umr's list of queues");
    decode_umr_queues(lines, dump);
  }
  if ((has(".reg") || has(".mm")) && (has("==") || has("=>"))) {
    kinds.emplace_back("umr's dump of registers");
    decode_umr_registers(lines, dump);
  }
  if (kinds.empty()) return decode_words(read_hex_words(lines), "in hexadecimal");
  dump.kind = fmt::format("{}", fmt::join(kinds, "; and "));
  return dump;
}

}  // namespace

AmdDump decode(std::string_view bytes) {
  AmdDump dump = is_text(bytes) ? decode_text(bytes) : decode_binary(bytes);
  if (dump.entries.empty() && dump.flaws.empty()) fail("it holds no packets and no registers");
  if (dump.flaws.size() >= kMostFlaws)
    dump.notes.push_back(fmt::format("Decoding stops at {} flaws.", dump.flaws.size()));
  return dump;
}

}  // namespace sporkle::amd
