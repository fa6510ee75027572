/* The 24-byte cell that holds one string of a tensor, on a little-endian machine.
 *
 * The low two bits of the first byte give the cell's type, and the size is stored above them. All
 * zeros is the empty string. Heap blocks come from malloc, since cells pass between the library and
 * its clients in both directions. A helper that runs out of memory leaves the string as it was. */
#ifndef TENSORFLOW_CORE_PLATFORM_CTSTRING_INTERNAL_H_
#define TENSORFLOW_CORE_PLATFORM_CTSTRING_INTERNAL_H_

#include <stdint.h>
#include <stdlib.h>
#include <string.h>

typedef enum TF_TString_Type {
  TF_TSTR_SMALL = 0,  /* The bytes lie in the cell. */
  TF_TSTR_LARGE = 1,  /* The cell owns a heap block. */
  TF_TSTR_OFFSET = 2, /* The bytes lie at a distance from the cell. */
  TF_TSTR_VIEW = 3,   /* The bytes belong to someone else. */
  TF_TSTR_TYPE_MASK = 3
} TF_TString_Type;

enum { TF_TString_SmallCapacity = 22 };

typedef struct TF_TString_Small {
  uint8_t size;
  char str[TF_TString_SmallCapacity + 1];
} TF_TString_Small;

typedef struct TF_TString_Large {
  size_t size;
  size_t cap; /* The block has one more byte, for a closing zero. */
  char* ptr;
} TF_TString_Large;

typedef struct TF_TString_Offset {
  uint32_t size;
  uint32_t offset;
  uint32_t count;
} TF_TString_Offset;

typedef struct TF_TString_View {
  size_t size;
  const char* ptr;
} TF_TString_View;

typedef struct TF_TString_Raw {
  uint8_t raw[24];
} TF_TString_Raw;

typedef struct TF_TString {
  union {
    TF_TString_Small smll;
    TF_TString_Large large;
    TF_TString_Offset offset;
    TF_TString_View view;
    TF_TString_Raw raw;
  } u;
} TF_TString;

static inline TF_TString_Type TF_TString_GetType(const TF_TString* string) {
  return (TF_TString_Type)(string->u.raw.raw[0] & TF_TSTR_TYPE_MASK);
}

static inline size_t TF_TString_GetSize(const TF_TString* string) {
  const TF_TString_Type type = TF_TString_GetType(string);
  if (type == TF_TSTR_SMALL) return (size_t)string->u.smll.size >> 2;
  return (type == TF_TSTR_OFFSET ? (size_t)string->u.offset.size : string->u.large.size) >> 2;
}

/* 0 for a string that does not own its bytes. */
static inline size_t TF_TString_GetCapacity(const TF_TString* string) {
  const TF_TString_Type type = TF_TString_GetType(string);
  if (type == TF_TSTR_SMALL) return TF_TString_SmallCapacity;
  return type == TF_TSTR_LARGE ? string->u.large.cap : 0;
}

static inline const char* TF_TString_GetDataPointer(const TF_TString* string) {
  const TF_TString_Type type = TF_TString_GetType(string);
  if (type == TF_TSTR_SMALL) return string->u.smll.str;
  if (type == TF_TSTR_LARGE) return string->u.large.ptr;
  return type == TF_TSTR_VIEW ? string->u.view.ptr : (const char*)string + string->u.offset.offset;
}

/* Makes raw memory an empty string. It frees nothing. */
static inline void TF_TString_Init(TF_TString* string) { memset(string, 0, sizeof *string); }

/* Frees the bytes and leaves the string empty. */
static inline void TF_TString_Dealloc(TF_TString* string) {
  if (TF_TString_GetType(string) == TF_TSTR_LARGE) free(string->u.large.ptr);
  TF_TString_Init(string);
}

/* Not for clients. Sets the size of a string that owns at least that much room. */
static inline char* TN_TString_SetSize(TF_TString* string, size_t size) {
  char* bytes = string->u.smll.str;
  if (TF_TString_GetType(string) == TF_TSTR_LARGE) {
    string->u.large.size = size << 2 | TF_TSTR_LARGE;
    bytes = string->u.large.ptr;
  } else {
    string->u.smll.size = (uint8_t)(size << 2);
  }
  bytes[size] = '\0';
  return bytes;
}

/* Not for clients. Replaces `string` by one with room for `capacity` bytes, holding `head` and then
 * `tail`, either of which may lie in the old one. Returns its bytes, or NULL if memory runs out. */
static inline char* TN_TString_Rebuild(TF_TString* string, size_t capacity, const char* head,
                                       size_t head_size, const char* tail, size_t tail_size) {
  TF_TString fresh;
  char* bytes = NULL;
  TF_TString_Init(&fresh);
  if (capacity > TF_TString_SmallCapacity) {
    if (capacity > SIZE_MAX >> 3) return NULL;
    fresh.u.large.size = TF_TSTR_LARGE;
    fresh.u.large.cap = capacity | 15;
    fresh.u.large.ptr = (char*)malloc(fresh.u.large.cap + 1);
    if (fresh.u.large.ptr == NULL) return NULL;
  }
  bytes = TN_TString_SetSize(&fresh, head_size + tail_size);
  if (head_size > 0) memcpy(bytes, head, head_size);
  if (tail_size > 0) memcpy(bytes + head_size, tail, tail_size);
  TF_TString_Dealloc(string);
  *string = fresh;
  return TN_TString_SetSize(string, head_size + tail_size);
}

/* Keeps the bytes that still fit, and returns all `size` for writing; NULL if memory runs out. */
static inline char* TF_TString_ResizeUninitialized(TF_TString* string, size_t size) {
  const size_t old_size = TF_TString_GetSize(string);
  if (size <= TF_TString_SmallCapacity || size > TF_TString_GetCapacity(string)) {
    const size_t kept = size < old_size ? size : old_size;
    if (!TN_TString_Rebuild(string, size, TF_TString_GetDataPointer(string), kept, "", 0)) {
      return NULL;
    }
  }
  return TN_TString_SetSize(string, size);
}

/* The same, with new bytes set to `fill`. */
static inline char* TF_TString_Resize(TF_TString* string, size_t size, char fill) {
  const size_t old_size = TF_TString_GetSize(string);
  char* bytes = TF_TString_ResizeUninitialized(string, size);
  if (bytes != NULL && size > old_size) memset(bytes + old_size, fill, size - old_size);
  return bytes;
}

/* Copies the bytes first if the string does not own them. */
static inline char* TF_TString_GetMutableDataPointer(TF_TString* string) {
  const TF_TString_Type type = TF_TString_GetType(string);
  if (type == TF_TSTR_SMALL) return string->u.smll.str;
  if (type == TF_TSTR_LARGE) return string->u.large.ptr;
  return TF_TString_ResizeUninitialized(string, TF_TString_GetSize(string));
}

static inline void TF_TString_Reserve(TF_TString* string, size_t capacity) {
  const size_t size = TF_TString_GetSize(string);
  if (capacity <= TF_TString_GetCapacity(string)) return;
  TN_TString_Rebuild(string, capacity > size ? capacity : size, TF_TString_GetDataPointer(string),
                     size, "", 0);
}

/* When it must grow, at least doubles the room. */
static inline void TF_TString_ReserveAmortized(TF_TString* string, size_t capacity) {
  const size_t room = TF_TString_GetCapacity(string);
  if (capacity > room) TF_TString_Reserve(string, capacity > 2 * room ? capacity : 2 * room);
}

static inline void TF_TString_Copy(TF_TString* string, const char* bytes, size_t size) {
  TN_TString_Rebuild(string, size, bytes, size, "", 0);
}

/* The bytes must outlive the string. */
static inline void TF_TString_AssignView(TF_TString* string, const char* bytes, size_t size) {
  TF_TString_Dealloc(string);
  string->u.view.size = size << 2 | TF_TSTR_VIEW;
  string->u.view.ptr = bytes;
}

static inline void TF_TString_AppendN(TF_TString* string, const char* bytes, size_t size) {
  const size_t old_size = TF_TString_GetSize(string);
  const size_t total = old_size + size;
  if (size == 0 || total < size) return;
  if (total <= TF_TString_GetCapacity(string)) {
    memmove(TN_TString_SetSize(string, total) + old_size, bytes, size);
  } else {
    TN_TString_Rebuild(string, total > 2 * old_size ? total : 2 * old_size,
                       TF_TString_GetDataPointer(string), old_size, bytes, size);
  }
}

static inline void TF_TString_Append(TF_TString* string, const TF_TString* tail) {
  TF_TString_AppendN(string, TF_TString_GetDataPointer(tail), TF_TString_GetSize(tail));
}

/* Copies the bytes if `from` owns them, and otherwise makes `to` a view of the same ones. */
static inline void TF_TString_Assign(TF_TString* to, const TF_TString* from) {
  if (to == from) return;
  if (TF_TString_GetType(from) >= TF_TSTR_OFFSET) {
    TF_TString_AssignView(to, TF_TString_GetDataPointer(from), TF_TString_GetSize(from));
  } else {
    TF_TString_Copy(to, TF_TString_GetDataPointer(from), TF_TString_GetSize(from));
  }
}

/* The same, except that a heap block changes hands and leaves `from` empty. */
static inline void TF_TString_Move(TF_TString* to, TF_TString* from) {
  if (to == from || TF_TString_GetType(from) != TF_TSTR_LARGE) {
    TF_TString_Assign(to, from);
    return;
  }
  TF_TString_Dealloc(to);
  *to = *from;
  TF_TString_Init(from);
}

#endif /* TENSORFLOW_CORE_PLATFORM_CTSTRING_INTERNAL_H_ */
