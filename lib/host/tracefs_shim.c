#include "rocesniff/host/tracefs_shim.h"

#include <errno.h>
#include <stdlib.h>
#include <tracefs.h>

// A flood must not keep the caller in here for ever.
enum { kMostRecordsAtOnce = 1 << 16 };

struct rocesniff_trace {
  struct tep_handle* formats;
  struct tracefs_instance* instance;
};

struct rocesniff_trace_record {
  struct tep_event* event;
  struct tep_record* record;
};

struct drain_state {
  rocesniff_trace_take take;
  void* context;
  int taken;
};

const char* rocesniff_trace_root(void) {
  const char* path = NULL;
  return tracefs_tracing_dir_is_mounted(false, &path) == 1 ? path : NULL;
}

struct rocesniff_trace* rocesniff_trace_open(const char* instance, const char* system) {
  const char* systems[] = {system, NULL};
  struct rocesniff_trace* trace = calloc(1, sizeof *trace);
  if (trace == NULL) return NULL;
  trace->formats = tracefs_local_events_system(NULL, systems);
  if (trace->formats != NULL) trace->instance = tracefs_instance_create(instance);
  if (trace->instance != NULL) return trace;
  const int error = errno;
  rocesniff_trace_close(trace);
  errno = error;
  return NULL;
}

void rocesniff_trace_close(struct rocesniff_trace* trace) {
  if (trace->instance != NULL) {
    tracefs_instance_destroy(trace->instance);
    tracefs_instance_free(trace->instance);
  }
  if (trace->formats != NULL) tep_free(trace->formats);
  free(trace);
}

bool rocesniff_trace_set(struct rocesniff_trace* trace, const char* file, const char* value) {
  return tracefs_instance_file_write(trace->instance, file, value) > 0;
}

static int take_record(struct tep_event* event, struct tep_record* record, int cpu, void* context) {
  (void)cpu;
  struct drain_state* state = context;
  const struct rocesniff_trace_record both = {event, record};
  state->take(&both, state->context);
  return ++state->taken == kMostRecordsAtOnce;
}

void rocesniff_trace_drain(struct rocesniff_trace* trace, rocesniff_trace_take take, void* context) {
  struct drain_state state = {take, context, 0};
  tracefs_iterate_raw_events(trace->formats, trace->instance, NULL, 0, take_record, &state);
}

const char* rocesniff_trace_event(const struct rocesniff_trace_record* record) { return record->event->name; }

uint64_t rocesniff_trace_time(const struct rocesniff_trace_record* record) { return record->record->ts; }

uint64_t rocesniff_trace_field(const struct rocesniff_trace_record* record, const char* name) {
  struct tep_format_field* field = tep_find_field(record->event, name);
  unsigned long long value = 0;
  if (field == NULL || tep_read_number_field(field, record->record->data, &value) != 0) return 0;
  return value;
}
