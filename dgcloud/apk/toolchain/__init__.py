"""What a build needs: a JDK, Gradle, an Android SDK, and the cache that keeps them."""
