#include "capi/calibration.h"

#include <cstring>

namespace pyedge {
namespace {

constexpr double kVersion = 1;
constexpr size_t kChecksumAt = 12, kBodyAt = 16, kTensorCountAt = 20;

}  // namespace

Plan read_calibration(std::string_view bytes, const ModelFile& file) {
  if (bytes.empty()) return {};
  std::string fault;
  try {
    Plan plan = parse_plan(bytes);
    const std::vector<double> facts = values_of(plan, "facts", 3);
    if (facts[0] > kVersion) {
      fault = "it is from a newer libpyedge";
    } else if (facts[1] != file.fingerprint[0] || facts[2] != file.fingerprint[1]) {
      fault = "it was made for another model";
    } else {
      return plan;
    }
  } catch (const PlanError& error) {
    fault = error.what();
  }
  throw Refusal(PYEDGE_BAD_FILE, "the calibration cannot be used (" + fault +
                                     "). Load the model without it, and recalibrate.");
}

Plan with_calibration(Plan graph, const Plan& calibration) {
  for (const auto& [name, tensor] : calibration.tensors) graph.tensors[name] = tensor;
  return graph;
}

void CalibrationWriter::begin() noexcept {
  size_ = tensors_ = 0;
  put("PYEDGEPL", 8);
  for (const uint32_t number : {kPlanVersion, 0u, 0u, 0u}) put(number);
  const double facts[] = {kVersion, fingerprint_[0], fingerprint_[1]};
  put_header("facts", DataType::kFloat64, 3, 0);
  put(facts, sizeof facts);
}

void CalibrationWriter::add(std::string_view name, const float* values, int rows,
                            int width) noexcept {
  put_header(name, DataType::kFloat32, rows, width);
  put(values, sizeof(float) * rows * (width ? width : 1));
}

std::string_view CalibrationWriter::finish() noexcept {
  const std::string_view plan(bytes_.data(), size_);
  std::memcpy(&bytes_[kTensorCountAt], &tensors_, sizeof tensors_);
  const uint32_t sum = checksum(plan.substr(kBodyAt));
  std::memcpy(&bytes_[kChecksumAt], &sum, sizeof sum);
  return plan;
}

void CalibrationWriter::put(const void* from, size_t size) noexcept {
  std::memcpy(bytes_.data() + size_, from, size);
  size_ += size;
}

void CalibrationWriter::put_header(std::string_view name, DataType type, int rows,
                                   int width) noexcept {
  put(static_cast<uint32_t>(name.size()));
  put(name.data(), name.size());
  for (const int number : {static_cast<int>(type), width ? 2 : 1, rows}) put(number);
  if (width) put(width);
  ++tensors_;
}

}  // namespace pyedge
