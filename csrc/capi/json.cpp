#include "capi/json.h"

#include <charconv>

#include "engine/plan.h"

namespace pyedge {
namespace {

constexpr int kMaxDepth = 32;

void require(bool condition) {
  if (!condition) throw PlanError("its manifest makes no sense");
}

// Skips space, and then `word` if that is next.
bool skip(std::string_view& rest, std::string_view word) {
  rest.remove_prefix(std::min(rest.find_first_not_of(" \t\r\n"), rest.size()));
  const bool is_next = rest.substr(0, word.size()) == word;
  if (is_next) rest.remove_prefix(word.size());
  return is_next;
}

char take(std::string_view& rest) {
  require(!rest.empty());
  const char letter = rest.front();
  rest.remove_prefix(1);
  return letter;
}

uint32_t take_hex(std::string_view& rest) {
  uint32_t code = 0;
  require(rest.size() >= 4 &&
          std::from_chars(rest.data(), rest.data() + 4, code, 16).ptr == rest.data() + 4);
  rest.remove_prefix(4);
  return code;
}

void append_utf8(std::string& text, uint32_t code) {
  constexpr uint32_t kLeads[] = {0, 0xC0, 0xE0, 0xF0};
  const int more = (code >= 0x80) + (code >= 0x800) + (code >= 0x10000);
  text += static_cast<char>(kLeads[more] | code >> 6 * more);
  for (int i = more - 1; i >= 0; --i) text += static_cast<char>(0x80 | (code >> 6 * i & 0x3F));
}

// From after the opening quote.
std::string take_text(std::string_view& rest) {
  constexpr std::string_view kEscapes = "\"\\/bfnrt", kMeanings = "\"\\/\b\f\n\r\t";
  std::string text;
  for (char letter; (letter = take(rest)) != '"';) {
    if (letter != '\\') {
      text += letter;
    } else if (letter = take(rest); letter != 'u') {
      require(kEscapes.find(letter) != kEscapes.npos);
      text += kMeanings[kEscapes.find(letter)];
    } else if (const uint32_t code = take_hex(rest); code >> 10 == 0x36 && skip(rest, "\\u")) {
      append_utf8(text, 0x10000 + ((code & 0x3FF) << 10 | (take_hex(rest) & 0x3FF)));
    } else {
      append_utf8(text, code);
    }
  }
  return text;
}

}  // namespace

Json Json::parse(std::string_view text) { return read(text, 0); }

Json Json::read(std::string_view& rest, int depth) {
  require(depth < kMaxDepth);
  Json value;
  const bool is_object = skip(rest, "{");
  if (is_object || skip(rest, "[")) {
    value.type_ = Type::kItems;
    while (!skip(rest, is_object ? "}" : "]")) {
      require(value.items_.empty() || skip(rest, ","));
      require(!is_object || skip(rest, "\""));
      std::string key = is_object ? take_text(rest) : "";
      require(!is_object || skip(rest, ":"));
      value.items_.push_back(read(rest, depth + 1));
      value.items_.back().key_ = std::move(key);
    }
  } else if (skip(rest, "\"")) {
    value.type_ = Type::kText;
    value.text_ = take_text(rest);
  } else if (!skip(rest, "null")) {
    value.type_ = Type::kNumber;
    value.number_ = skip(rest, "true");
    if (value.number_ || skip(rest, "false")) return value;
    const auto read = std::from_chars(rest.data(), rest.data() + rest.size(), value.number_);
    require(read.ec == std::errc{});
    rest.remove_prefix(read.ptr - rest.data());
  }
  return value;
}

double Json::number() const {
  require(type_ == Type::kNumber);
  return number_;
}

const std::string& Json::text() const {
  require(type_ == Type::kText);
  return text_;
}

std::vector<std::string> Json::texts() const {
  std::vector<std::string> found;
  for (const Json& item : items_) found.push_back(item.text());
  return found;
}

const Json& Json::operator[](std::string_view key) const {
  static const Json kNull;
  for (const Json& item : items_) {
    if (item.key_ == key) return item;
  }
  return kNull;
}

}  // namespace pyedge
