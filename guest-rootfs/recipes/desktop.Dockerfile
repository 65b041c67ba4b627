# An Xfce desktop for E2B's desktop SDKs, which start it. Build it with: spacectl template build desktop --stock desktop
FROM template://seed
USER root
RUN apt-get update && DEBIAN_FRONTEND=noninteractive apt-get install -y --no-install-recommends \
    xfce4-session xfwm4 xfdesktop4 xfce4-panel xfce4-settings xfce4-terminal thunar mousepad firefox-esr \
    dbus-x11 xdg-utils libgtk-3-bin fonts-dejavu-core fonts-noto-color-emoji \
    xvfb x11-utils x11-xserver-utils xdotool scrot x11vnc novnc net-tools && apt-get clean

# The SDKs look for noVNC here.
RUN ln -s /usr/share/novnc /opt/noVNC

# Firefox has a store of CAs of its own.
COPY <<END /etc/firefox/policies/policies.json
{"policies": {"Certificates": {"Install": ["/usr/local/share/ca-certificates/space-interception-ca.crt"]}}}
END
USER user
