/* Makes COUNT readings through the C library: repeat_reading MODEL FLOAT32_ROWS COUNT */
#include <pyedge.h>
#include <stdio.h>
#include <stdlib.h>

int main(int count, char** arguments) {
  static float rows[1 << 16];
  pyedge_sensor* sensor;
  FILE* file = count == 4 ? fopen(arguments[2], "rb") : NULL;
  if (!file || pyedge_load_file(arguments[1], NULL, &sensor)) return 2;
  const size_t width = pyedge_input_count(sensor);
  const size_t known = fread(rows, sizeof *rows, 1 << 16, file) / width;
  pyedge_reading reading;
  const int is_series = pyedge_predict(sensor, rows, width, &reading) == PYEDGE_UNSUPPORTED;
  for (int i = 0; i < atoi(arguments[3]); ++i) {
    const float* row = rows + i % known * width;
    if (is_series ? pyedge_push(sensor, i, row, width, &reading)
                  : pyedge_predict(sensor, row, width, &reading)) {
      return 1;
    }
  }
  return 0;
}
