// A calibration as the C library saves it: a plan of tensors. docs/model-file.md lists them.
#pragma once

#include "capi/model_file.h"

namespace pyedge {

// Empty for no bytes. Throws Refusal if they are damaged, too new or for another model.
Plan read_calibration(std::string_view bytes, const ModelFile& file);

Plan with_calibration(Plan graph, const Plan& calibration);

// Writes into memory that it reserves at the start.
class CalibrationWriter {
 public:
  explicit CalibrationWriter(const ModelFile& file) : fingerprint_(file.fingerprint) {}

  void reserve(std::string_view name, size_t count) {
    bytes_.resize(bytes_.size() + name.size() + 4 * count + 32);
  }

  void begin() noexcept;
  // A `width` of zero makes it a vector of `rows` values.
  void add(std::string_view name, const float* values, int rows, int width) noexcept;
  std::string_view finish() noexcept;

 private:
  void put(const void* from, size_t size) noexcept;
  void put(uint32_t number) noexcept { put(&number, sizeof number); }
  void put_header(std::string_view name, DataType type, int rows, int width) noexcept;

  std::array<double, 2> fingerprint_;
  std::vector<char> bytes_ = std::vector<char>(128);
  size_t size_ = 0;
  uint32_t tensors_ = 0;
};

}  // namespace pyedge
