// When an ack waits for a request to carry it. The times are far in the future, so none is ever overdue by
// itself.
#include "daemon/proxy/link/ack_delay.hpp"

#include <gtest/gtest.h>

namespace farheap::daemon {
namespace {

class AckDelays : public ::testing::Test {
 protected:
  /// Lets a request follow each ack until one is held, and returns how many were not.
  int take_turns_until_held() {
    for (int turns = 0;; ++turns) {
      Buffer ack = pool_.take(8);
      if (delay_.try_hold(ack, now_)) return turns;
      delay_.note_request();
    }
  }

  BufferPool pool_{64 * kKiB};
  AckDelay delay_;
  Clock::time_point now_ = Clock::now() + std::chrono::hours(1);
};

TEST_F(AckDelays, NoAckIsHeldUnlessRequestsFollow) {
  for (int i = 0; i < 100; ++i) {
    Buffer ack = pool_.take(8);
    ASSERT_FALSE(delay_.try_hold(ack, now_));
  }
}

TEST_F(AckDelays, WhileRanksTakeTurnsEachRequestCarriesTheAck) {
  EXPECT_EQ(take_turns_until_held(), 4);
  EXPECT_FALSE(delay_.expire(now_));
  delay_.note_request();
  EXPECT_TRUE(delay_.take());
  EXPECT_EQ(take_turns_until_held(), 0);
}

TEST_F(AckDelays, AnAckThatNoRequestTakesLeavesInTimeAndHoldingBecomesRarer) {
  for (const int turns : {4, 16, 64}) {
    EXPECT_EQ(take_turns_until_held(), turns);
    ASSERT_TRUE(delay_.expire(now_ + AckDelay::kLongest));
    EXPECT_TRUE(delay_.take());
    EXPECT_FALSE(delay_.is_holding());
  }
}

}  // namespace
}  // namespace farheap::daemon
