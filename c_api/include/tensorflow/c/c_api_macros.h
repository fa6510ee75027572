/* Macros that every header of the C API uses. */
#ifndef TENSORFLOW_C_C_API_MACROS_H_
#define TENSORFLOW_C_C_API_MACROS_H_

#define TF_CAPI_EXPORT __attribute__((visibility("default")))

#ifndef TF_Bool
#define TF_Bool unsigned char
#endif

/* In C an enum holds any int. This gives C++ the same rule, so that checking one is defined. */
#ifdef __cplusplus
#define TN_ENUM_BASE : int
#else
#define TN_ENUM_BASE
#endif

#endif /* TENSORFLOW_C_C_API_MACROS_H_ */
