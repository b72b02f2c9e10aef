// Enough JSON to read a manifest, so that the library needs nothing but a compiler.
#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace pyedge {

// Accessors throw PlanError for a value of another type.
class Json {
 public:
  static Json parse(std::string_view text);

  bool is_null() const { return type_ == Type::kNull; }
  double number() const;
  const std::string& text() const;
  const std::vector<Json>& items() const { return items_; }
  std::vector<std::string> texts() const;
  // Null if there is no such key.
  const Json& operator[](std::string_view key) const;

 private:
  enum class Type { kNull, kNumber, kText, kItems };
  static Json read(std::string_view& rest, int depth);

  Type type_ = Type::kNull;
  double number_ = 0;
  std::string key_, text_;
  std::vector<Json> items_;
};

}  // namespace pyedge
