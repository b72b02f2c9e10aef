// A quick, repeatable stand-in for libFuzzer. Prints how many plans it tried, and how many ran.
#include <cstdio>
#include <fstream>
#include <iterator>
#include <random>
#include <vector>

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size);
extern size_t plans_run;

int main(int count, char** paths) {
  std::mt19937 random(0);
  size_t tried = 0;
  for (int i = 1; i < count; ++i) {
    std::ifstream file(paths[i], std::ios::binary);
    const std::vector<uint8_t> seed(std::istreambuf_iterator<char>(file), {});
    for (int round = 0; round < 1500; ++round, ++tried) {
      std::vector<uint8_t> bytes = seed;
      for (int change = round % 3; change > 0; --change) {
        // Small numbers keep a size plausible, which gets further than a wild one.
        bytes[random() % bytes.size()] = static_cast<uint8_t>(random() % (round % 2 ? 256 : 20));
      }
      LLVMFuzzerTestOneInput(bytes.data(), bytes.size());
    }
  }
  std::printf("%zu %zu\n", tried, plans_run);
}
