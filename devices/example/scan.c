/* Reads one scan, and prints its qualified result:  scan MODEL.pyedge SCAN.txt
 *
 * The scan is the model's inputs in order, with a decimal point, between commas or spaces. */
#include <pyedge.h>
#include <stdio.h>
#include <stdlib.h>

static int fail(const char* cause) {
  fprintf(stderr, "error: %s\n", cause);
  return 2;
}

static int print_result(pyedge_sensor* sensor, FILE* file, float* scan) {
  size_t count = 0;
  for (float value; fscanf(file, "%f ,", &value) == 1; ++count) {
    if (count < pyedge_input_count(sensor)) scan[count] = value;
  }
  if (!feof(file)) return fail("the scan holds something other than numbers.");

  pyedge_reading reading;
  if (pyedge_predict(sensor, scan, count, &reading)) return fail(pyedge_last_error());
  for (size_t t = 0; reading.status != PYEDGE_BAD && t < pyedge_target_count(sensor); ++t) {
    printf("%s %g (90%% interval %g to %g)\n", pyedge_target_name(sensor, t), reading.value[t],
           reading.lower[t], reading.upper[t]);
  }
  printf("%s%s%s\n", reading.status_text, *reading.reason ? ": " : "", reading.reason);
  return 0;
}

int main(int count, char** arguments) {
  if (count != 3) return fail("give a model and a scan: scan MODEL.pyedge SCAN.txt");
  pyedge_sensor* sensor;
  if (pyedge_load_file(arguments[1], NULL, &sensor)) return fail(pyedge_last_error());
  FILE* file = fopen(arguments[2], "r");
  float* scan = calloc(pyedge_input_count(sensor), sizeof *scan);
  const int status =
      file && scan ? print_result(sensor, file, scan) : fail("cannot read the scan.");
  if (file) fclose(file);
  free(scan);
  pyedge_free(sensor);
  return status;
}
