// No exception leaves the library, so its own copy of libstdc++ need not describe one. The usual
// handler would bring 40 kB of name demangling.
#include <cstdlib>

namespace __gnu_cxx {
void __verbose_terminate_handler() { std::abort(); }
}  // namespace __gnu_cxx
