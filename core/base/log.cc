#include "core/base/log.h"

#include <atomic>

namespace tenon {
namespace {

// The list only grows, so it needs no lock, and a listener may itself run ops that log.
struct Link {
  LogListener listener;
  std::atomic<Link*> next = nullptr;
};

std::atomic<Link*> first = nullptr;

}  // namespace

void AddLogListener(LogListener listener) {
  auto* link = new Link{listener};
  std::atomic<Link*>* place = &first;
  for (Link* taken = nullptr; !place->compare_exchange_strong(taken, link); taken = nullptr) {
    place = &taken->next;
  }
}

bool SendToLogListeners(const std::string& line) {
  Link* head = first.load();
  for (Link* link = head; link != nullptr; link = link->next.load()) link->listener(line.c_str());
  return head != nullptr;
}

}  // namespace tenon
