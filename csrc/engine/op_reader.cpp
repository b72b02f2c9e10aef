#include <cstring>

#include "engine/step.h"

namespace pyedge {

void OpReader::require(bool condition, const std::string& complaint) const {
  if (!condition) throw PlanError("op '" + op_.name + "' " + complaint);
}

int OpReader::attribute(const std::string& key, int least, int most) const {
  const auto found = op_.attributes.find(key);
  require(found != op_.attributes.end() && found->second >= least && found->second <= most,
          "has no valid '" + key + "'");
  return found->second;
}

Shape OpReader::only_input() const {
  require(inputs.size() == 1, "takes one input");
  return inputs[0];
}

Shape OpReader::checked(int64_t positions, int64_t channels) const {
  require(positions > 0 && channels > 0 && positions * channels <= kMaxValueSize,
          "has a value that is empty or too large");
  return {static_cast<int>(positions), static_cast<int>(channels)};
}

bool OpReader::has(const std::string& role) const {
  return plan_.tensors.count(op_.name + "." + role) > 0;
}

const Tensor& OpReader::tensor(const std::string& role, const std::vector<int>& shape) const {
  require(has(role), "lacks its tensor '" + role + "'");
  const Tensor& found = plan_.tensors.at(op_.name + "." + role);
  const auto fits = [](int size, int wanted) {
    return size > 0 && size <= kMaxValueSize && (wanted == kAny || size == wanted);
  };
  require(std::equal(found.shape.begin(), found.shape.end(), shape.begin(), shape.end(), fits),
          "has a tensor '" + role + "' of the wrong shape");
  return found;
}

Buffer<float> OpReader::floats(const std::string& role, const std::vector<int>& shape) const {
  const Tensor& found = tensor(role, shape);
  require(found.type == DataType::kFloat32, "needs '" + role + "' in float32");
  Buffer<float> values(found.bytes.size() / sizeof(float));
  std::memcpy(values.data(), found.bytes.data(), found.bytes.size());
  return values;
}

}  // namespace pyedge
