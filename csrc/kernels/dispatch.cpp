#include "kernels/dispatch.h"

#include <cstdlib>
#include <stdexcept>
#include <string>

#ifdef PYEDGE_ARM_KERNELS
#include <sys/auxv.h>
#endif

namespace pyedge {

namespace baseline {
extern const Kernels kKernels;
}
namespace avx2 {
extern const Kernels kKernels;
}
namespace avx2_wide {
extern const Kernels kKernels;
}
namespace avx512 {
extern const Kernels kKernels;
}
namespace neon {
extern const Kernels kKernels;
}
namespace dotprod {
extern const Kernels kKernels;
}

std::vector<const Kernels*> supported_kernels() {
  std::vector<const Kernels*> found;
#ifdef PYEDGE_X86_KERNELS
  if (__builtin_cpu_supports("avx512vnni") && __builtin_cpu_supports("avx512bw") &&
      __builtin_cpu_supports("avx512dq") && __builtin_cpu_supports("avx512vl")) {
    found.push_back(&avx512::kKernels);
  }
  if (__builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma")) {
    found.push_back(&avx2::kKernels);
  }
#elif defined(PYEDGE_ARM_KERNELS) && defined(__aarch64__)
  if (getauxval(AT_HWCAP) & HWCAP_ASIMDDP) found.push_back(&dotprod::kKernels);
  found.push_back(&neon::kKernels);
#elif defined(PYEDGE_ARM_KERNELS)
  if (getauxval(AT_HWCAP) & HWCAP_ARM_NEON) found.push_back(&neon::kKernels);
#endif
  found.push_back(&baseline::kKernels);
  return found;
}

const Kernels& for_wide_weights(const Kernels& kernels) {
#ifdef PYEDGE_X86_KERNELS
  if (&kernels == &avx2::kKernels) return avx2_wide::kKernels;
#endif
  return kernels;
}

const Kernels& chosen_kernels() {
  const char* forced = std::getenv("PYEDGE_ISA");
  std::string names;
  for (const Kernels* kernels : supported_kernels()) {
    if (!forced || !*forced || kernels->name == std::string(forced)) return *kernels;
    names += std::string(names.empty() ? "" : ", ") + kernels->name;
  }
  throw std::invalid_argument("PYEDGE_ISA is '" + std::string(forced) + "', but this CPU runs " +
                              names + ". Set it to one of those, or unset it.");
}

}  // namespace pyedge
