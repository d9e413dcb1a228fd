/* Its address stands for this executable when C++ code registers a destructor. */
__attribute__((visibility("hidden"))) void *__dso_handle;
