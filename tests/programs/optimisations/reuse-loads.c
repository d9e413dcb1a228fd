// after: fold dce simplify-cfg
int clamp(int *level, int most) {
  if (*level > most) *level = most;
  return *level;
}

int main(void) {
  int low = 3, high = 30;
  return clamp(&low, 9) != 3 || clamp(&high, 9) != 9;
}
