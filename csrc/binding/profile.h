/* Gathering the events of a profiled call, and giving them to Python. _core.pyi has the shapes. */
#ifndef TL_BINDING_PROFILE_H
#define TL_BINDING_PROFILE_H

#include "binding/listing.h"

#include "base/map.h"

/* Zero-initialise to start one. */
typedef struct tl_event_log {
    struct tl_logged_event *events;
    size_t count, capacity;
    tl_arena arena;
    tl_map works;
    bool failed;
} tl_event_log;

/* For a tl_profiler, whose data is the log. It does not need the GIL. */
void tl_log_event(void *data, const tl_profile_event *event);
/* (result, the events that ran, the regions that declined). Takes `result`, which may be NULL, and
 * releases the log. */
PyObject *tl_finish_event_log(tl_event_log *log, PyObject *result);

#endif
