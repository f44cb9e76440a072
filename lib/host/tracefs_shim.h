#pragma once

// All use of libtracefs, whose header is not valid C++. Failures set errno.

#include <stdbool.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

struct rocesniff_trace;
struct rocesniff_trace_record;

typedef void (*rocesniff_trace_take)(const struct rocesniff_trace_record* record, void* context);

// Where tracefs is mounted, or null. It mounts nothing.
const char* rocesniff_trace_root(void);

// Makes the instance, with no event enabled, and loads the formats of one system of events.
struct rocesniff_trace* rocesniff_trace_open(const char* instance, const char* system);
// Removes the instance.
void rocesniff_trace_close(struct rocesniff_trace* trace);
bool rocesniff_trace_set(struct rocesniff_trace* trace, const char* file, const char* value);
// Hands over, in order of time, the records that are in the buffers.
void rocesniff_trace_drain(struct rocesniff_trace* trace, rocesniff_trace_take take, void* context);

const char* rocesniff_trace_event(const struct rocesniff_trace_record* record);
uint64_t rocesniff_trace_time(const struct rocesniff_trace_record* record);
// 0 if the event has no such field.
uint64_t rocesniff_trace_field(const struct rocesniff_trace_record* record, const char* name);

#ifdef __cplusplus
}
#endif
